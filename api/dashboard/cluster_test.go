package dashboard_test

import (
	"errors"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/daemontest"
)

// cluster is real nodes, and a client that gives their dashboard something to show.
type cluster struct {
	t      testing.TB
	nodes  []*daemon.Daemon
	url    string // of the first node
	client *client.Client
}

const operatorToken = "operator-0123456789abcdef0123456789"

// longLease outlasts a test, since a victim cannot renew.
var longLease = client.WithTTL(10 * time.Minute)

func startCluster(t testing.TB, n int, tweaks ...func(*daemon.Config)) *cluster {
	t.Helper()
	c := &cluster{t: t, nodes: daemontest.Start(t, n, tweaks...)}
	c.url = c.nodes[0].URL()
	c.connect(c.nodes[n-1], operatorToken)
	return c
}

// connect makes a node the home of the sessions to come.
func (c *cluster) connect(node *daemon.Daemon, token string) {
	connected, err := client.New(client.Config{Addrs: []string{node.URL()}, Token: token})
	c.must(err)
	c.client = connected
	c.t.Cleanup(func() { connected.Close() })
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// holder opens a session that holds the claims.
func (c *cluster) holder(name string, claims ...client.Claim) *client.Session {
	c.t.Helper()
	s, err := c.client.NewSession(c.t.Context(), client.WithName(name), longLease)
	c.must(err)
	if len(claims) > 0 {
		_, err = s.Acquire(c.t.Context(), client.Forever, claims...)
		c.must(err)
	}
	return s
}

// ask makes a session wait for a claim, and returns how the wait ends.
func (c *cluster) ask(s *client.Session, claim client.Claim) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := s.Acquire(c.t.Context(), client.Forever, claim)
		ended <- err
	}()
	return ended
}

// lost waits until a wait ends in a deadlock, and returns the incident.
func (c *cluster) lost(wait <-chan error) *wire.Incident {
	c.t.Helper()
	var deadlock *client.DeadlockError
	if err := <-wait; !errors.As(err, &deadlock) {
		c.t.Fatalf("the wait ended with %v, want a deadlock", err)
	}
	return deadlock.Incident
}

// deadlock makes two sessions take two keys in opposite orders. The younger
// loses, and both stay open.
func (c *cluster) deadlock(elder, younger, first, second string) *wire.Incident {
	c.t.Helper()
	a, b := c.holder(elder, client.Exclusive(first)), c.holder(younger, client.Exclusive(second))
	c.ask(a, client.Exclusive(second))
	return c.lost(c.ask(b, client.Exclusive(first)))
}
