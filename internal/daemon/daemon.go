package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon/alert"
	"github.com/lockd/lockd/internal/daemon/metrics"
	"github.com/lockd/lockd/internal/lib/rawio"
	"github.com/lockd/lockd/internal/lib/sleep"
	"github.com/lockd/lockd/internal/server"
)

// drainTimeout bounds the wait for last answers to be written. Every call has
// been ended by then, so only a client that does not read can use it up.
const drainTimeout = time.Second

// Daemon is a running node.
type Daemon struct {
	config      Config
	started     wire.Instant
	certificate *certificate // nil without TLS
	node        *server.Node
	api         *api.Server

	stopLoops context.CancelFunc
	running   sync.WaitGroup
	close     func() error
}

// Start starts a node. It returns once both ports are open, which may be
// before the node can grant.
func Start(cfg Config) (*Daemon, error) {
	cfg.Node.Logger = cmp.Or(cfg.Node.Logger, slog.Default())
	cfg.Alerts.Logger = cmp.Or(cfg.Alerts.Logger, cfg.Node.Logger)
	// All that can be refused is refused before the node joins a cluster.
	certificate, err := openCertificate(cfg.TLSCert, cfg.TLSKey)
	if err = errors.Join(err, api.ValidateTokens(cfg.Tokens), cfg.Alerts.Validate()); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", cmp.Or(cfg.HTTP, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("opening the API's port (--http): %w", err)
	}
	cfg.Node.URL = cmp.Or(cfg.Node.URL, cfg.defaultURL(listener.Addr().(*net.TCPAddr)))
	cfg.HTTP = listener.Addr().String()
	cfg.Node.OffLoopback = !OnLoopback(cfg.HTTP) || !OnLoopback(cmp.Or(cfg.Node.Cluster, server.DefaultCluster))

	d := &Daemon{config: cfg, started: wire.At(time.Now()), certificate: certificate}
	if d.node, err = server.Start(cfg.Node); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	if err := d.serve(listener); err != nil {
		return nil, errors.Join(err, listener.Close(), d.node.Close())
	}
	return d, nil
}

// OnLoopback reports whether only this machine can reach a listener on addr.
func OnLoopback(addr string) bool {
	host, _, err := net.SplitHostPort(addr)
	if err != nil || host == "" {
		return false
	}
	ips, err := net.LookupIP(host)
	return err == nil && !slices.ContainsFunc(ips, func(ip net.IP) bool { return !ip.IsLoopback() })
}

// defaultURL names the API as it was asked for, since that is the name in a
// certificate. A listener on every address goes by the name that peers use.
func (c *Config) defaultURL(bound *net.TCPAddr) string {
	host, _, _ := net.SplitHostPort(c.HTTP)
	if bound.IP.IsUnspecified() {
		advertised, _, _ := net.SplitHostPort(c.Node.Advertise)
		hostname, _ := os.Hostname()
		host = cmp.Or(advertised, hostname, "localhost")
	}
	address := url.URL{Scheme: "http", Host: net.JoinHostPort(cmp.Or(host, bound.IP.String()), strconv.Itoa(bound.Port))}
	if c.TLSCert != "" {
		address.Scheme = "https"
	}
	return address.String()
}

func (d *Daemon) serve(listener net.Listener) error {
	listener = rawio.Listener(listener)
	alerter, err := alert.New(d.config.Alerts, d.node)
	if err != nil {
		return err
	}
	log := d.config.Node.Logger
	d.api, err = api.New(api.Config{
		Backend: d.node,
		History: d.node.History(),
		Metrics: metrics.Handler(d.node, d.node.Orders(), alerter),
		Tokens:  d.config.Tokens,
		TLS:     d.certificate.tlsConfig(),
		Limits:  d.config.Limits,
		Logger:  log,

		TraceURL: d.config.TraceURL,
	})
	if err != nil {
		return err
	}
	ctx, stopLoops := context.WithCancel(context.Background())
	d.stopLoops, d.close = stopLoops, sync.OnceValue(d.stop)
	d.running.Go(func() { alerter.Run(ctx) })
	events := &eventLog{history: d.node.History(), log: log, period: eventPeriod, since: d.started}
	d.running.Go(func() { events.run(ctx) })
	if d.certificate != nil {
		d.running.Go(func() { d.certificate.follow(ctx, log) })
	}
	d.running.Go(func() {
		if err := d.api.Serve(listener); err != nil {
			log.Error("the API has stopped taking connections", "err", err)
		}
	})
	return nil
}

// URL returns where clients reach the node.
func (d *Daemon) URL() string { return d.config.Node.URL }

// ClusterAddr returns where other nodes reach it.
func (d *Daemon) ClusterAddr() string { return d.node.ClusterAddr() }

// Deadlocks returns the incidents in the node's history, oldest first. They include that
// of every victim who has been told.
func (d *Daemon) Deadlocks(ctx context.Context) (incidents []*wire.Incident) {
	d.node.SyncHistory(ctx)
	events, _ := d.node.History().Since(0, 0)
	for _, event := range events {
		if event.Deadlock != nil {
			incidents = append(incidents, event.Deadlock)
		}
	}
	return incidents
}

// Stats returns the node's own figures.
func (d *Daemon) Stats() wire.Stats { return d.node.LocalStats() }

// Config returns what starts this node again, on the ports that it has now.
func (d *Daemon) Config() Config {
	cfg := d.config
	if cfg.Node.Advertise == "" {
		cfg.Node.Cluster = d.ClusterAddr()
	}
	return cfg
}

// Reload reads the certificate at once, and puts tokens in force. After an error the
// tokens are the old ones.
func (d *Daemon) Reload(tokens []api.Token) error {
	if d.certificate != nil {
		if err := d.certificate.use(d.certificate.read()); err != nil {
			return err
		}
	}
	return d.api.SetTokens(tokens)
}

// Shutdown hands the node's sessions and leadership to the others, sends its
// clients there, and stops it. If ctx ends first, it stops all the same.
func (d *Daemon) Shutdown(ctx context.Context) error { return d.ShutdownAfter(ctx, 0) }

// ShutdownAfter is Shutdown that keeps the port open for delay. Meanwhile /readyz
// fails, so that load balancers can notice, and calls go on to the other nodes.
func (d *Daemon) ShutdownAfter(ctx context.Context, delay time.Duration) error {
	closeAt := time.Now().Add(delay)
	d.api.Withdraw()
	d.node.Leave(ctx)
	sleep.For(ctx, time.Until(closeAt))
	cutShort := ctx.Err()
	drain, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	d.api.Shutdown(drain)
	return errors.Join(cutShort, d.Close())
}

// Close stops the node at once. To the others it looks like a crash.
func (d *Daemon) Close() error { return d.close() }

func (d *Daemon) stop() error {
	d.stopLoops()
	d.api.Close()
	err := d.node.Close()
	d.running.Wait()
	return err
}
