package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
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
		cn, err := c.nodes.dial()
		if err == nil {
			reached = true
			var served bool
			served, err = c.serveAll(cn)
			if time.Since(began) > time.Second {
				pause.Reset()
			}
			if served || !errors.Is(err, ErrUnavailable) || time.Since(began) > headerTimeout {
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
		hopeless := !reached || isRefusal(err) || time.Since(failingSince) > c.nodes.giveUpAfter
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

// dial returns a conn to the first node that is ready. It tries the next as
// soon as one fails or is slow, so a silent node costs little.
func (n *nodes) dial() (*conn, error) {
	ctx, cancel := context.WithTimeout(n.life, min(dialTimeout, max(n.giveUpAfter, time.Second)))
	defer cancel()
	won, failed := make(chan *conn), make(chan error, len(n.addrs))
	over := make(chan struct{})
	defer close(over)
	try := func(node int) {
		cn, err := n.connect(ctx, node)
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
	for first, tried := int(n.first.Load()), 0; len(causes) < len(n.addrs); {
		var next <-chan time.Time
		if tried < len(n.addrs) {
			go try((first + tried) % len(n.addrs))
			tried++
			next = time.After(dialStagger)
		}
		select {
		case cn := <-won:
			n.beginWith(cn.node)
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
	return errors.As(err, new(*Error)) && !errors.Is(err, ErrUnavailable)
}

// connect opens a conn to one node, and waits until that knows a view.
func (n *nodes) connect(ctx context.Context, node int) (*conn, error) {
	cn := &conn{node: node, cork: &cork{transport: n.transport}}
	socket, response, err := websocket.Dial(ctx, n.addrs[node]+wire.StreamPath, &websocket.DialOptions{
		HTTPClient:   &http.Client{Transport: cn.cork},
		HTTPHeader:   n.header,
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
	return nil, n.nodeError(node, err)
}

// upgradeFailure says why a node did not open a WebSocket.
func upgradeFailure(response *http.Response) error {
	err := failureOf(response)
	var refused *Error
	switch {
	case !errors.As(err, &refused):
	case refused.Field == "Upgrade": // a proxy's fault, so another address may work
		return errors.New(strings.TrimPrefix(refused.Detail, "Upgrade: "))
	case refused.Field == "Sec-WebSocket-Protocol":
		return fmt.Errorf("it is older than this client, and does not speak %s: upgrade the nodes first", wire.StreamProtocol)
	}
	return err
}

func (cn *conn) awaitOrigin(ctx context.Context) error {
	if err := cn.read(ctx); err != nil {
		return err
	}
	cn.noteRole()
	probe, _ := (&wire.Calls{}).MarshalMsg(nil) // appending cannot fail
	for cn.answers.Origin == 0 {
		if !sleep.For(ctx, readyPoll) || cn.write(probe) != nil || cn.read(ctx) != nil {
			return errNotReady
		}
		cn.noteRole()
	}
	cn.origin = cn.answers.Origin
	return nil
}

// nodeError says which node failed, without the layers that only repeat its URL.
func (n *nodes) nodeError(node int, err error) error {
	if isRefusal(err) {
		return err
	}
	var wrapped *url.Error
	if errors.As(err, &wrapped) {
		err = wrapped.Err
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded): // not the caller's deadline
		err = errors.New("no answer in time")
	case errors.Is(err, ErrUnavailable):
		err = fmt.Errorf("%w: %w", errNotReady, errors.Unwrap(err))
	}
	return fmt.Errorf("%s: %w", n.addrs[node], err)
}

func dialTCP(ctx context.Context, network, addr string) (net.Conn, error) {
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, addr)
	return rawio.Conn(socket), err
}
