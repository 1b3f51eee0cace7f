package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	defaultGiveUpAfter = 10 * time.Second
	dialTimeout        = 3 * time.Second
	// headerTimeout outlasts the 5 s for which a node waits for a view.
	headerTimeout = 8 * time.Second
	// closeTimeout bounds how long Close waits to hear that locks are released.
	closeTimeout = 2 * time.Second
)

// Config is what a Client is made with.
type Config struct {
	// Addrs are the URLs of nodes, or of a load balancer, in the order to try them.
	// Name every node: a Do is quickest at the cluster's preferred one. An entry may
	// be a comma-separated list. A bare host gets port 7400, and http, or https if
	// TLS is set. None means those in LOCKD_ADDR, or else DefaultAddr.
	Addrs []string
	// Token is sent as a bearer token. None means that in LOCKD_TOKEN, if any.
	Token string
	// TLS configures https connections. Nil trusts the system's roots.
	TLS *tls.Config
	// GiveUpAfter is how long the cluster may be unavailable before a call that
	// no lease bounds fails with ErrUnavailable. It is 10 s by default. A
	// session that is open tries for as long as its lease lasts.
	GiveUpAfter time.Duration
	// Logger is told what the client does on its own: each rerun of a Do, each
	// session that is lost, and each connection that fails. Nil logs nothing.
	Logger *slog.Logger
}

// Client talks to one cluster. Goroutines share it.
type Client struct {
	nodes    nodes
	waits    waits
	strays   strays
	observer observer

	life    context.Context // ends when the client is closed
	stop    context.CancelFunc
	workers sync.WaitGroup
	work    chan struct{} // tells keepConnected that the queue has calls

	// mu guards what follows, and all that changes in sessions and calls. One
	// lock lets a whole batch be sent or answered for the price of one call.
	mu         sync.Mutex
	clock      clock
	conns      conns
	delivering *conn   // whose answers are being handed out
	queue      []*call // waiting for a conn, in order
	delayed    []*call // to be queued at the next tick
	lastID     uint64
	sessions   schedule
	outage     error         // why there is no conn, once dialling has failed
	patience   time.Duration // how long a node may withhold answers
	silence    time.Duration // how long it may be silent, after one was at silentAt
	silentAt   instant
	gather     gathering
	running    int // calls of Do that have yet to close their session
	started    bool
	closed     bool
}

// New makes a client. It connects when the first call is made.
func New(cfg Config) (*Client, error) {
	typed, source := strings.TrimSpace(strings.Join(cfg.Addrs, ",")), ""
	if typed == "" {
		typed, source = os.Getenv("LOCKD_ADDR"), " (from LOCKD_ADDR)"
	}
	addrs, err := parseAddrs([]string{typed}, cfg.TLS != nil)
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, source)
	}
	c := &Client{
		nodes: nodes{
			addrs:       addrs,
			header:      http.Header{},
			giveUpAfter: cmp.Or(cfg.GiveUpAfter, defaultGiveUpAfter),
			transport: &http.Transport{
				Proxy:                 http.ProxyFromEnvironment,
				DialContext:           dialTCP,
				TLSClientConfig:       cfg.TLS.Clone(),
				TLSHandshakeTimeout:   dialTimeout,
				ResponseHeaderTimeout: headerTimeout,
				IdleConnTimeout:       30 * time.Second,
			},
		},
		observer: observer{log: cfg.Logger},
		work:     make(chan struct{}, 1),
		clock:    newClock(),
		conns:    conns{look: make(chan struct{}, 1)},
		patience: maxPatience,
	}
	if token := cmp.Or(strings.TrimSpace(cfg.Token), strings.TrimSpace(os.Getenv("LOCKD_TOKEN"))); token != "" {
		if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			return nil, errorOf(wire.Invalid("token", "it has a line break or a control character in it"))
		}
		c.nodes.header.Set("Authorization", "Bearer "+token)
	}
	c.life, c.stop = context.WithCancel(context.Background())
	c.nodes.life, c.waits.life = c.life, c.life
	return c, nil
}

// Addrs returns the URLs of the nodes, as the client understood them.
func (c *Client) Addrs() []string { return append([]string(nil), c.nodes.addrs...) }

// Close ends every session, and waits up to 2 s for their locks to be released.
// The locks of a Do that is still running stay held until its function returns.
// Whatever is not released in that time is freed when its lease runs out.
func (c *Client) Close() error {
	c.mu.Lock()
	c.closed = true
	for len(c.sessions) > 0 {
		if s := c.sessions[len(c.sessions)-1]; s.managed {
			s.end(ErrClosed)
		} else {
			s.close()
		}
	}
	c.mu.Unlock()

	for limit := time.Now().Add(closeTimeout); c.busy() && time.Now().Before(limit); {
		time.Sleep(200 * time.Microsecond)
	}
	c.stop()
	c.workers.Wait()
	c.nodes.transport.CloseIdleConnections()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.giveUp(ErrClosed)
	return nil
}

// busy reports whether waiting may get more locks released.
func (c *Client) busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.life.Err() == nil && c.outage == nil && c.running+len(c.queue)+c.conns.calls()+len(c.delayed) > 0
}

// start runs the client's goroutines, which a client that only reads never needs.
func (c *Client) start() {
	if !c.started {
		c.started = true
		for _, work := range []func(){c.keepConnected, c.keepTime} {
			c.workers.Add(1)
			go func() {
				defer c.workers.Done()
				work()
			}()
		}
	}
}
