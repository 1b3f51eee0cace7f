package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/coder/websocket"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/rawio"
	"github.com/lockd/lockd/internal/lib/sleep"
)

const (
	// dialStagger is the head start that each node has on the next.
	dialStagger = 100 * time.Millisecond
	// readyPoll is how often a node that knows no view is asked again.
	readyPoll = 20 * time.Millisecond
)

// keepConnected keeps a conn up whenever there are calls to make.
func (c *Client) keepConnected() {
	pause := newBackOff(5*time.Millisecond, 250*time.Millisecond)
	var failingSince time.Time // zero unless the cluster seems unavailable
	for reached := false; c.awaitCalls(); sleep.For(c.life, pause.NextBackOff()) {
		began := time.Now()
		cn, err := c.dial()
		if err == nil {
			reached = true
			err = cn.serve()
			c.prefer(cn.node + 1)
			if time.Since(began) > time.Second {
				pause.Reset()
			}
			if cn.served || !errors.Is(err, ErrUnavailable) || time.Since(began) > headerTimeout {
				failingSince = time.Time{}
				continue
			}
		}
		if failingSince.IsZero() {
			failingSince = began
		}
		// Where no node has ever answered, the address is more likely wrong
		// than the cluster down, and waiting would only hide that.
		reached = reached || errors.Is(err, errNotReady)
		hopeless := !reached || isRefusal(err) || time.Since(failingSince) > c.giveUpAfter
		if idle := c.noteOutage(err, hopeless); idle {
			failingSince = time.Time{}
		}
	}
}

// awaitCalls waits for the queue to have a call, and reports whether the client lives.
func (c *Client) awaitCalls() bool {
	for c.life.Err() == nil {
		c.mu.Lock()
		queued := len(c.queue)
		c.mu.Unlock()
		if queued > 0 {
			return true
		}
		select {
		case <-c.work:
		case <-c.life.Done():
		}
	}
	return false
}

// noteOutage records why there is no conn, and reports whether no call is left.
func (c *Client) noteOutage(err error, hopeless bool) (idle bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return true
	}
	c.outage = err
	if hopeless {
		c.giveUp(err)
	}
	c.queue = slices.DeleteFunc(c.queue, func(k *call) bool { return !k.wanted() })
	return len(c.queue) == 0
}

func (c *Client) prefer(node int) { c.preferred.Store(int64(node % len(c.addrs))) }

// dial returns a conn to the first node that is ready. It tries the next as
// soon as one fails or is slow, so a silent node costs little.
func (c *Client) dial() (*conn, error) {
	ctx, cancel := context.WithTimeout(c.life, min(dialTimeout, max(c.giveUpAfter, time.Second)))
	defer cancel()
	won, failed := make(chan *conn), make(chan error, len(c.addrs))
	over := make(chan struct{})
	defer close(over)
	try := func(node int) {
		cn, err := c.connect(ctx, node)
		if err != nil {
			failed <- err
			return
		}
		select {
		case won <- cn:
		case <-over:
			_ = cn.socket.CloseNow()
		}
	}

	var causes []error
	for first, tried := int(c.preferred.Load()), 0; len(causes) < len(c.addrs); {
		var next <-chan time.Time
		if tried < len(c.addrs) {
			go try((first + tried) % len(c.addrs))
			tried++
			next = time.After(dialStagger)
		}
		select {
		case cn := <-won:
			c.prefer(cn.node)
			return cn, nil
		case err := <-failed:
			causes = append(causes, err)
		case <-next:
		}
	}
	if i := slices.IndexFunc(causes, isRefusal); i >= 0 {
		return nil, causes[i]
	}
	return nil, unavailable(causes)
}

// isRefusal reports whether a node gave an answer that any other would give too.
func isRefusal(err error) bool {
	_, answered := errors.AsType[*Error](err)
	return answered && !errors.Is(err, ErrUnavailable)
}

// connect opens a conn to one node, and waits until that knows a view.
func (c *Client) connect(ctx context.Context, node int) (*conn, error) {
	cn := &conn{client: c, node: node, cork: &cork{transport: c.transport}}
	socket, response, err := websocket.Dial(ctx, c.addrs[node]+wire.StreamPath, &websocket.DialOptions{
		HTTPClient:   &http.Client{Transport: cn.cork},
		HTTPHeader:   c.header,
		Subprotocols: []string{wire.StreamProtocol},
	})
	if response != nil && response.Body != nil {
		defer response.Body.Close()
		if response.StatusCode != http.StatusSwitchingProtocols {
			err = upgradeFailure(response)
		}
	}
	if err == nil {
		cn.socket = socket
		socket.SetReadLimit(maxMessageBytes)
		err = cn.awaitOrigin(ctx)
		if err == nil {
			return cn, nil
		}
		_ = socket.CloseNow()
	}
	return nil, c.nodeError(node, err)
}

// upgradeFailure says why a node did not open a WebSocket.
func upgradeFailure(response *http.Response) error {
	err := failureOf(response)
	if refused, ok := errors.AsType[*Error](err); ok && refused.Field == "Sec-WebSocket-Protocol" {
		return fmt.Errorf("it is older than this client, and does not speak %s: upgrade the nodes first", wire.StreamProtocol)
	}
	return err
}

func (cn *conn) awaitOrigin(ctx context.Context) error {
	if err := cn.read(ctx); err != nil {
		return err
	}
	probe, _ := (&wire.Calls{}).MarshalMsg(nil) // appending cannot fail
	for cn.answers.Origin == 0 {
		if !sleep.For(ctx, readyPoll) || cn.write(probe) != nil || cn.read(ctx) != nil {
			return errNotReady
		}
	}
	cn.origin = cn.answers.Origin
	return nil
}

// nodeError says which node failed, without the layers that only repeat its URL.
func (c *Client) nodeError(node int, err error) error {
	if isRefusal(err) {
		return err
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded): // not the caller's deadline
		err = errors.New("no answer in time")
	case errors.Is(err, ErrUnavailable):
		err = fmt.Errorf("%w: %w", errNotReady, errors.Unwrap(err))
	}
	return fmt.Errorf("%s: %w", c.addrs[node], err)
}

func dialTCP(ctx context.Context, network, addr string) (net.Conn, error) {
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, addr)
	return rawio.Conn(socket), err
}
