package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/server"
)

// StartLocal starts a cluster of nodes n1 to nN in this process, on free
// loopback ports and with their files under dir, and waits until each can
// grant. Each tweak is applied to each node's configuration. The nodes log
// nothing unless a tweak gives them a logger.
func StartLocal(ctx context.Context, dir string, n int, tweak ...func(*Config)) (daemons []*Daemon, err error) {
	defer func() {
		if err != nil {
			for _, d := range daemons {
				_ = d.Close() // The error that matters is the one that led here.
			}
			daemons = nil
		}
	}()
	var started []string
	for i := range n {
		name := "n" + strconv.Itoa(i+1)
		cfg := Config{HTTP: "127.0.0.1:0", Node: server.Config{
			Name:            name,
			DataDir:         filepath.Join(dir, name),
			Cluster:         "127.0.0.1:0",
			Join:            slices.Clone(started),
			BootstrapExpect: n,
			Logger:          slog.New(slog.DiscardHandler),
		}}
		for _, change := range tweak {
			change(&cfg)
		}
		d, err := Start(cfg)
		if err != nil {
			return daemons, fmt.Errorf("starting %s: %w", name, err)
		}
		daemons, started = append(daemons, d), append(started, d.ClusterAddr())
	}
	return daemons, AwaitReady(ctx, daemons...)
}

// AwaitReady waits until each of the daemons can grant, in a view that has at
// least as many members as there are daemons.
func AwaitReady(ctx context.Context, daemons ...*Daemon) error {
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for {
		var why error
		for _, d := range daemons {
			if err := d.readyAmong(len(daemons)); err != nil {
				why = fmt.Errorf("%s is not ready: %w", d.config.Node.Name, err)
			}
		}
		if why == nil {
			return nil
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", why, ctx.Err())
		}
	}
}

func (d *Daemon) readyAmong(n int) error {
	members := slices.DeleteFunc(slices.Clone(d.node.Cluster().Nodes), func(node wire.Node) bool { return node.State != "active" })
	if len(members) < n {
		return fmt.Errorf("its view has %d of %d nodes", len(members), n)
	}
	return d.node.Ready()
}
