package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/sleep"
)

// maxProblemBytes bounds what is read of a failure.
const maxProblemBytes = 4 << 20

// request is one REST call.
type request struct {
	once   bool // it is not safe to repeat
	method string
	path   string
	query  url.Values
	header http.Header
	body   any
}

// fetch makes a request and returns the body of its answer.
func (n *nodes) fetch(ctx context.Context, r request) ([]byte, error) {
	var body []byte
	var unknown error // set if a request that cannot be repeated may or may not have arrived
	err := n.failOver(ctx, func(node int) error {
		response, err := n.ask(ctx, node, r)
		if err == nil {
			defer response.Body.Close()
			body, err = io.ReadAll(response.Body)
		}
		if r.once && err != nil && !isRefusal(err) && !neverConnected(err) {
			n.beginWith(node + 1)
			unknown = unavailable([]error{n.nodeError(node, err)})
			return nil
		}
		return err
	})
	return body, cmp.Or(err, unknown)
}

func neverConnected(err error) bool {
	var failed *net.OpError
	return errors.As(err, &failed) && failed.Op == "dial"
}

// decode makes a request whose answer is a T in JSON.
func decode[T any](ctx context.Context, c *Client, r request) (T, error) {
	var result T
	body, err := c.nodes.fetch(ctx, r)
	if err != nil {
		return result, err
	}
	if err := json.Unmarshal(body, &result); err != nil {
		return result, fmt.Errorf("lockd: the answer to %s is not what a lockd node gives: %w", r.path, err)
	}
	return result, nil
}

// failOver tries each node in turn. It goes round again only while some node
// answers that it is unavailable, which a new view may soon mend.
func (n *nodes) failOver(ctx context.Context, try func(node int) error) error {
	pause := newBackOff(25*time.Millisecond, 500*time.Millisecond)
	for began := time.Now(); n.life.Err() == nil; {
		var causes []error
		first := int(n.first.Load())
		for i := range n.addrs {
			node := (first + i) % len(n.addrs)
			err := try(node)
			if err == nil || isRefusal(err) {
				return err
			}
			n.beginWith(node + 1)
			causes = append(causes, n.nodeError(node, err))
			if ctx.Err() != nil {
				return fmt.Errorf("%w: %w", ctx.Err(), unavailable(causes))
			}
		}
		recovering := slices.ContainsFunc(causes, func(err error) bool { return errors.Is(err, errNotReady) })
		if !recovering || time.Since(began) > n.giveUpAfter {
			return unavailable(causes)
		}
		if !sleep.For(ctx, pause.NextBackOff()) {
			return fmt.Errorf("%w: %w", ctx.Err(), unavailable(causes))
		}
	}
	return ErrClosed
}

// ask makes a request of one node, and returns its answer if that is a success.
func (n *nodes) ask(ctx context.Context, node int, r request) (*http.Response, error) {
	var body []byte
	if r.body != nil {
		var err error
		body, err = json.Marshal(r.body)
		if err != nil {
			return nil, err
		}
	}
	target := n.addrs[node] + r.path
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	out, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	out.Header = n.header.Clone()
	out.Header.Set("Content-Type", "application/json")
	for name, values := range r.header {
		out.Header[name] = values
	}
	response, err := n.transport.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, failureOf(response)
	}
	return response, nil
}

// failureOf reads the problem in an answer. A proxy's page is not one.
func failureOf(response *http.Response) error {
	var p wire.Problem
	err := json.NewDecoder(io.LimitReader(response.Body, maxProblemBytes)).Decode(&p)
	switch status := response.StatusCode; {
	case err == nil && p.Code != "":
		return errorOf(&p)
	case status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return fmt.Errorf("it answered HTTP %d, as a proxy does that reaches no node", status)
	default:
		return fmt.Errorf("it answered HTTP %d, and not as lockd does: check the scheme, and that this is a node's HTTP port", status)
	}
}
