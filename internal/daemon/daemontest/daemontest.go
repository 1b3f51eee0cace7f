// Package daemontest starts in-process clusters for tests.
package daemontest

import (
	"context"
	"testing"

	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// Start returns a ready cluster of nodes n1 to nN, which ends with the test.
func Start(t testing.TB, n int, tweak ...func(*daemon.Config)) []*daemon.Daemon {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	daemons, err := daemon.StartLocal(ctx, t.TempDir(), n, tweak...)
	if err != nil {
		t.Fatalf("starting a cluster: %v", err)
	}
	for _, d := range daemons {
		closeWith(t, d)
	}
	return daemons
}

// URLs returns where clients reach the nodes.
func URLs(nodes []*daemon.Daemon) []string {
	urls := make([]string, len(nodes))
	for i, node := range nodes {
		urls[i] = node.URL()
	}
	return urls
}

// Restart starts a stopped node again, with the same files and ports. It does
// not wait for the node to be ready.
func Restart(t testing.TB, stopped *daemon.Daemon) *daemon.Daemon {
	t.Helper()
	d, err := daemon.Start(stopped.Config())
	if err != nil {
		t.Fatalf("restarting a node: %v", err)
	}
	closeWith(t, d)
	return d
}

func closeWith(t testing.TB, d *daemon.Daemon) {
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Errorf("closing a node: %v", err)
		}
	})
}
