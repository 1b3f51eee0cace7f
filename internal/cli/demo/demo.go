package demo

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
)

const nodes = 3

// Config is what the demo is run with.
type Config struct {
	// HTTP is where the first node serves the dashboard. If that is taken, or
	// empty, it picks a free port on loopback.
	HTTP string
	// Duration is how long the bank works; 0 is until the context ends.
	Duration time.Duration
	Out      io.Writer
}

// Run starts the nodes, lets the bank work, counts its money, and removes all
// that it made. The end of ctx is a way to stop it, not a failure.
func Run(ctx context.Context, cfg Config) error {
	dir, err := os.MkdirTemp("", "lockd-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	daemons, err := daemon.StartLocal(ctx, dir, nodes, func(node *daemon.Config) {
		if node.Node.Name == "n1" && isFree(cfg.HTTP) {
			node.HTTP = cfg.HTTP
		}
	})
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("starting the nodes: %w", err)
	}
	var urls []string
	for _, d := range daemons {
		defer d.Close()
		urls = append(urls, d.URL())
	}
	return runBank(ctx, urls, cfg)
}

func isFree(addr string) bool {
	if addr == "" {
		return false
	}
	listener, err := net.Listen("tcp", addr)
	return err == nil && listener.Close() == nil
}

func runBank(ctx context.Context, urls []string, cfg Config) error {
	w := &workers{bank: newBank(), narrator: &narrator{out: cfg.Out}}
	for _, url := range urls { // one each, so that the deadlocks cross nodes
		c, err := client.New(client.Config{Addrs: []string{url}})
		if err != nil {
			return err
		}
		defer c.Close()
		w.nodes = append(w.nodes, c)
	}
	for i, kind := range []string{"card", "loan"} {
		s, err := startService(kind+"s", kind+"/", w.nodes[i])
		if err != nil {
			return err
		}
		defer s.close()
		w.services = append(w.services, s)
	}
	w.narrator.welcome(urls)
	if cfg.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cfg.Duration)
		defer cancel()
	}
	if err := w.run(ctx); err != nil {
		return err
	}
	total, err := w.count()
	if err != nil {
		return err
	}
	w.narrator.summary(w.moves.Load(), w.audits.Load(), total)
	return nil
}
