// Package clienttest starts real lockd nodes inside a test's process, on free
// loopback ports, for testing code that uses the client. Unlike the client, it
// imports the whole server, so it is a module of its own.
package clienttest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/findings"
)

const startTimeout = time.Minute

// Option changes how a cluster is started.
type Option func(*options)

type options struct{ check, unchecked bool }

// Check makes the test fail if its cluster has a deadlock, even one that Do reruns, or an
// inversion: keys that are taken in opposite orders. Close returns those as its error.
func Check() Option { return func(o *options) { o.check = true } }

// Unchecked hides a cluster from `lockd check`, for a test that deadlocks on purpose.
func Unchecked() Option { return func(o *options) { o.unchecked = true } }

// New starts one node, and returns a client of it. Both end with the test.
func New(t testing.TB, with ...Option) *client.Client {
	t.Helper()
	return Start(t, 1, with...).Client
}

// Cluster is some nodes that are ready to grant.
type Cluster struct {
	// URLs has each node's address, in order.
	URLs []string
	// Client knows all the nodes, and tries them in order.
	Client *client.Client

	dir      string
	daemons  []*daemon.Daemon
	recorder *findings.Recorder
}

// Start starts a cluster that ends with the test.
func Start(t testing.TB, nodes int, with ...Option) *Cluster {
	t.Helper()
	c, err := NewCluster(nodes, with...)
	if err != nil {
		t.Fatalf("starting lockd: %v", err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("lockd: %v", err)
		}
	})
	return c
}

// NewCluster starts a cluster where there is no test, as in TestMain or an
// example. The caller closes it.
func NewCluster(nodes int, with ...Option) (*Cluster, error) {
	if nodes < 1 {
		return nil, errors.New("a cluster needs at least one node")
	}
	dir, err := os.MkdirTemp("", "lockd-test-")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	recorder, err := findings.NewRecorder(recordInto(dir, with)...)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	c := &Cluster{dir: dir, recorder: recorder}
	c.daemons, err = daemon.StartLocal(ctx, dir, nodes, recorder.Attach)
	if err == nil {
		for _, d := range c.daemons {
			c.URLs = append(c.URLs, d.URL())
		}
		c.Client, err = client.New(client.Config{Addrs: c.URLs})
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// recordInto returns the directories that are to have a cluster's findings: its own, and
// that of `lockd check`.
func recordInto(own string, with []Option) (dirs []string) {
	var o options
	for _, option := range with {
		option(&o)
	}
	if o.check {
		dirs = append(dirs, own)
	}
	if dir := os.Getenv(findings.DirVariable); dir != "" && !o.unchecked {
		dirs = append(dirs, dir)
	}
	return dirs
}

// Crash stops the node at URLs[i] with no handover. A key that a Do has just freed there
// may come back, until its client has repeated the close on another node.
func (c *Cluster) Crash(i int) {
	if d := c.daemons[i]; d != nil {
		c.daemons[i] = nil
		_ = c.recorder.Stop(d) // a crash has no outcome to report
	}
}

// Close stops the client and the nodes, and removes their data.
func (c *Cluster) Close() error {
	if c.Client != nil {
		_ = c.Client.Close() // it never fails
	}
	running := slices.DeleteFunc(slices.Clone(c.daemons), func(d *daemon.Daemon) bool { return d == nil })
	clear(c.daemons)
	_ = c.recorder.Stop(running...) // as in a crash
	recorded := c.recorder.Close()
	found, err := findings.Read(c.dir)
	if !found.Clean() {
		err = errors.Join(err, fmt.Errorf("found %s\n\n%s", found.Tally(), found.Details()))
	}
	return errors.Join(recorded, err, os.RemoveAll(c.dir))
}
