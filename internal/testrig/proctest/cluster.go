package proctest

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// Options describe a cluster.
type Options struct {
	Binary string
	Dir    string   // gets each node's data directory and log
	Size   int      // may be 0, for a test that adds and starts its own nodes
	Args   []string // for every node
	// Token and TLS are how to call nodes that Args have secured.
	Token string
	TLS   *tls.Config
	CA    string // what TLS trusts, as PEM, for a client in another process
	// Place may change each node before the others are told its address.
	Place func(index int, n *Node)

	http *http.Client
}

// Cluster is a set of nodes named n1, n2 and so on.
type Cluster struct {
	Options
	Nodes []*Node
}

// Launch starts a cluster, on loopback unless Place says otherwise, and waits
// until it has settled. Close it even if there is an error.
func Launch(ctx context.Context, options Options) (*Cluster, error) {
	c := &Cluster{Options: options}
	c.http = &http.Client{Transport: &http.Transport{TLSClientConfig: options.TLS.Clone(), MaxIdleConnsPerHost: 64}}
	if options.Size == 0 {
		return c, nil
	}
	for range options.Size {
		c.Add()
	}
	for _, n := range c.Nodes {
		if n.Args = nil; options.Size > 1 {
			n.Args = []string{"--join", c.seeds(), "--bootstrap-expect", strconv.Itoa(options.Size)}
		}
	}
	if err := Restart(c.Nodes...); err != nil {
		return c, err
	}
	_, err := Settle(ctx, c.Nodes...)
	return c, err
}

// Start is Launch for a test, which fails if a node crashes, and then shows the logs.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	if options.Binary == "" {
		options.Binary = Binary(t)
	}
	options.Dir = t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	c, err := Launch(ctx, options)
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
		for _, n := range c.Nodes {
			if log := n.Log(); t.Failed() {
				t.Logf("the end of %s's log:\n%s", n.Name, log[max(0, len(log)-6000):])
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// Add makes a node that will join the others when it is started.
func (c *Cluster) Add() *Node {
	name := fmt.Sprint("n", len(c.Nodes)+1)
	n := &Node{
		Name: name, Dir: filepath.Join(c.Dir, name), HTTP: testenv.FreeAddr(), Cluster: testenv.FreeAddr(),
		Args: []string{"--join", c.seeds()}, options: &c.Options,
	}
	if c.Place != nil {
		c.Place(len(c.Nodes), n)
	}
	c.Nodes = append(c.Nodes, n)
	return n
}

func (c *Cluster) seeds() string {
	var addrs []string
	for _, n := range c.Nodes {
		addrs = append(addrs, cmp.Or(n.Advertise, n.Cluster))
	}
	return strings.Join(addrs, ",")
}

// URLs returns the URL of every node.
func (c *Cluster) URLs() []string {
	var urls []string
	for _, n := range c.Nodes {
		urls = append(urls, n.URL())
	}
	return urls
}

// Except returns all the nodes but these.
func (c *Cluster) Except(nodes ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return slices.Contains(nodes, n) })
}

// Close kills every node. It fails if one had crashed.
func (c *Cluster) Close() error {
	c.http.CloseIdleConnections()
	return Kill(c.Nodes...)
}

// Settle waits until the nodes are ready, and are the voting members of one
// active view. It returns the detector.
func Settle(ctx context.Context, nodes ...*Node) (*Node, error) {
	for {
		for _, n := range nodes {
			if err := n.Crashed(); err != nil {
				return nil, err
			}
		}
		detector, err := settled(ctx, nodes)
		if err == nil {
			return detector, nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return nil, fmt.Errorf("the cluster did not settle: %w", err)
		}
	}
}

func settled(ctx context.Context, nodes []*Node) (*Node, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	var first wire.Cluster
	for i, n := range nodes {
		var view wire.Cluster
		if err := errors.Join(n.Call(ctx, "GET", "/readyz", nil, nil), n.Call(ctx, "GET", "/v1/cluster", nil, &view)); err != nil {
			return nil, fmt.Errorf("%s: %w", n.Name, err)
		}
		if i == 0 {
			first = view
		}
		members := slices.DeleteFunc(slices.Clone(view.Nodes), func(m wire.Node) bool { return m.State != "active" || !m.Voter })
		if !view.Active || len(members) != len(nodes) || view.View != first.View || view.Detector != first.Detector {
			return nil, fmt.Errorf("%s sees %+v", n.Name, view)
		}
	}
	at := slices.IndexFunc(nodes, func(n *Node) bool { return n.Name == first.Detector })
	if at < 0 {
		return nil, fmt.Errorf("the detector is %q", first.Detector)
	}
	return nodes[at], nil
}
