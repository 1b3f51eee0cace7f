// Package clienttest starts real lockd nodes inside a test's process, on free
// loopback ports, for testing code that uses the client. Unlike the client, it
// imports the whole server, so it is a module of its own.
package clienttest

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
)

const startTimeout = time.Minute

// New starts one node, and returns a client of it. Both end with the test.
func New(t testing.TB) *client.Client {
	t.Helper()
	return Start(t, 1).Client
}

// Cluster is some nodes that are ready to grant.
type Cluster struct {
	// URLs has each node's address, in order.
	URLs []string
	// Client knows all the nodes, and prefers the first.
	Client *client.Client

	dir     string
	daemons []*daemon.Daemon
}

// Start starts a cluster that ends with the test.
func Start(t testing.TB, nodes int) *Cluster {
	t.Helper()
	c, err := NewCluster(nodes)
	if err != nil {
		t.Fatalf("starting lockd: %v", err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("stopping lockd: %v", err)
		}
	})
	return c
}

// NewCluster starts a cluster where there is no test, as in TestMain or an
// example. The caller closes it.
func NewCluster(nodes int) (*Cluster, error) {
	if nodes < 1 {
		return nil, errors.New("a cluster needs at least one node")
	}
	dir, err := os.MkdirTemp("", "lockd-test-")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	c := &Cluster{dir: dir}
	c.daemons, err = daemon.StartLocal(ctx, dir, nodes)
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

// Crash stops the node at URLs[i] with no handover.
func (c *Cluster) Crash(i int) {
	if d := c.daemons[i]; d != nil {
		c.daemons[i] = nil
		_ = d.Close() // a crash has no outcome to report
	}
}

// Close stops the client and the nodes, and removes their data.
func (c *Cluster) Close() error {
	if c.Client != nil {
		_ = c.Client.Close() // it never fails
	}
	for i := range c.daemons {
		c.Crash(i)
	}
	return os.RemoveAll(c.dir)
}
