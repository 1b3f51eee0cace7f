package peer

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

const oldSecret, newSecret = "the secret of last year", "the secret of this year"

// node is a port with a handler that checks the order of its calls.
type node struct {
	*Port
	t       testing.TB
	log     testenv.Log
	exits   chan wire.NodeID
	work    func()
	onFrame func(*Link, []byte)

	mu    sync.Mutex
	links map[wire.NodeID]*Link
	downs []error
}

// trusting is a guard that doubts nobody.
type trusting struct{}

func (trusting) Status(wire.NodeID) Status { return Status{Cleared: true} }
func (trusting) Judge(Hello) Verdict       { return "" }
func (trusting) TurnedAway(Hello)          {}
func (trusting) Claimed(Hello)             {}

func newNode(t testing.TB, secrets ...string) *node {
	t.Helper()
	dir, err := datadir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	n := &node{t: t, exits: make(chan wire.NodeID, 8), links: map[wire.NodeID]*Link{}, onFrame: func(*Link, []byte) {}}
	n.Port, err = Listen(Config{
		Dir: dir, Bind: "127.0.0.1:0", Secrets: secrets, Logger: n.log.Logger(), Links: n, Guard: trusting{},
		OnExit: func(id wire.NodeID) { n.exits <- id },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close(); dir.Close() })
	n.Serve()
	return n
}

func (n *node) swap(id wire.NodeID, want, next *Link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links[id] != want {
		n.t.Error("the calls for two links overlap")
	}
	n.links[id] = next
}

func (n *node) LinkUp(l *Link) { n.swap(l.Peer, nil, l) }

func (n *node) Frames(l *Link, frames [][]byte) func() {
	n.swap(l.Peer, l, l)
	for _, frame := range frames {
		n.onFrame(l, frame)
	}
	return n.work
}

func (n *node) LinkDown(l *Link, cause error) {
	n.swap(l.Peer, l, nil)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.downs = append(n.downs, cause)
}

func (n *node) breaks() []error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.downs
}

// link waits for a working link to other.
func (n *node) link(other *node) (l *Link) {
	n.t.Helper()
	n.Learn(other.Self())
	testenv.Eventually(n.t, "the link is up", func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		l = n.links[other.self.ID]
		return l != nil && !l.failed.Load()
	})
	return l
}

func (n *node) knock(other *node) error {
	conn, _, err := n.DialAddr(n.t.Context(), other.self.Addr, 0, Knock)
	if err == nil {
		conn.Close()
	}
	return err
}

func TestSecretsDecideWhoConnects(t *testing.T) {
	for name, test := range map[string]struct {
		ours, theirs []string
		complaint    string
	}{
		"none":                {},
		"same but for spaces": {[]string{oldSecret}, []string{"\ufeff" + oldSecret + "\r\n"}, ""},
		"new one added":       {[]string{oldSecret}, []string{oldSecret, newSecret}, ""},
		"new one first":       {[]string{oldSecret, newSecret}, []string{newSecret, oldSecret}, ""},
		"old one dropped":     {[]string{newSecret, oldSecret}, []string{newSecret}, ""},
		"a step skipped":      {[]string{oldSecret}, []string{newSecret, oldSecret}, "secrets differ"},
		"wrong":               {[]string{oldSecret}, []string{NewSecret()}, "secrets differ"},
		"missing":             {nil, []string{oldSecret}, "only one of the two"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newNode(t, test.ours...), newNode(t, test.theirs...)
			for range 3 {
				if there, back := a.knock(b), b.knock(a); (there == nil) != (test.complaint == "") || (back == nil) != (there == nil) {
					t.Fatalf("knocks gave %v and %v", there, back)
				}
			}
			for _, n := range []*node{a, b} {
				testenv.Eventually(t, "the log has its complaint", func() bool { return strings.Contains(n.log.String(), test.complaint) })
				log := n.log.String()
				if test.complaint == "" && log != "" || test.complaint != "" && n.log.Count(test.complaint) != 1 || strings.Contains(log, "secret of") {
					t.Errorf("want one %q and no secret in the log:\n%s", test.complaint, log)
				}
			}
		})
	}
}

func TestShortSecretIsRefused(t *testing.T) {
	if _, err := deriveKeys([]string{oldSecret, "hunter2"}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want an error that does not show the secret", err)
	}
}

func TestNodeJoinsTheFirstClusterItMeetsAndNoOther(t *testing.T) {
	a, b, fresh := newNode(t), newNode(t), newNode(t)
	for i, n := range []*node{a, b} {
		if _, err := n.config.Dir.Enlist(datadir.Cluster{ID: datadir.ClusterID(i + 1)}); err != nil {
			t.Fatal(err)
		}
	}
	if err := fresh.knock(a); err != nil || fresh.config.Dir.Cluster() != 1 {
		t.Fatalf("got %v and cluster %v", err, fresh.config.Dir.Cluster())
	}
	if err := fresh.knock(b); err == nil || fresh.log.Count("belongs to cluster") != 1 {
		t.Errorf("got %v and the log %q", err, fresh.log.String())
	}
}

func TestCallForAnotherNodeLeavesNoTrace(t *testing.T) {
	a, successor := newNode(t), newNode(t)
	if _, err := a.config.Dir.Enlist(datadir.Cluster{ID: 1}); err != nil {
		t.Fatal(err)
	}
	_, _, err := a.DialAddr(t.Context(), successor.self.Addr, successor.self.ID+1, Raft)
	if err == nil || successor.config.Dir.Cluster() != 0 || len(successor.Contacts()) > 0 {
		t.Errorf("got %v, cluster %v and contacts %v", err, successor.config.Dir.Cluster(), successor.Contacts())
	}
}

func TestOtherProtocolsAreExplained(t *testing.T) {
	for sent, want := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n": "clients use the HTTP port",
		magic + "\x09\x00":       "cluster protocol 9",
	} {
		n := newNode(t)
		conn, err := net.Dial("tcp", n.self.Addr.String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if _, err := conn.Write([]byte(sent)); err != nil {
			t.Fatal(err)
		}
		testenv.Eventually(t, "the log says "+want, func() bool { return n.log.Count(want) == 1 })
	}
}

func TestSplitAddr(t *testing.T) {
	for addr, want := range map[string]string{
		"n1": "n1 7401", " n1:9 ": "n1 9", "::1": "::1 7401", "[::1]": "::1 7401", "[::1]:9": "::1 9",
		"": "", ":9": "", "n1:x": "", "n1:70000": "", "http://n1:7400": "", "n1 n2": "",
	} {
		host, port, err := SplitAddr(addr, DefaultPort)
		if got := fmt.Sprint(host, " ", port); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("SplitAddr(%q) = %s, %v; want %q", addr, got, err, want)
		}
	}
}

func TestAdvertisedAddressIsNeverUnspecified(t *testing.T) {
	bound := &net.TCPAddr{IP: net.IPv4zero, Port: 9}
	if addr, err := advertised("", bound); err != nil || addr.Addr().IsUnspecified() || addr.Port() != 9 {
		t.Errorf("got %v, %v", addr, err)
	}
	if addr, err := advertised("localhost", bound); err != nil || addr.String() != "127.0.0.1:9" {
		t.Errorf("got %v, %v", addr, err)
	}
}

func TestOwnHostNameOnLoopbackIsNotAdvertised(t *testing.T) {
	bound, loopback := netip.MustParseAddr("10.0.0.1"), []netip.AddrPort{netip.MustParseAddrPort("127.0.1.1:9")}
	for name, want := range map[string]string{"n1.example:9": "10.0.0.1:9", "127.0.1.1:9": "127.0.1.1:9"} {
		if got := reachable(name, loopback, bound); got.String() != want {
			t.Errorf("%s is advertised as %v, want %s", name, got, want)
		}
	}
}
