package election

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/peer"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// node is a Cluster whose machine is a list of words.
type node struct {
	*Cluster
	t      testing.TB
	path   string
	config Config
	logged testenv.Log
	disk   faultyDisk
	hung   atomic.Bool

	mu       sync.Mutex
	words    []string
	standing Standing
}

func start(t testing.TB, config Config) *node {
	t.Helper()
	n := &node{t: t, path: t.TempDir(), config: config}
	t.Cleanup(n.stop)
	n.start()
	return n
}

// start runs the node, at a new address unless its config has one.
func (n *node) start() {
	n.t.Helper()
	config := n.config
	dir, err := datadir.Open(n.path)
	if err != nil {
		n.t.Fatal(err)
	}
	n.words, n.standing = nil, Standing{}
	config.Dir, config.Bind, config.Logger = dir, cmp.Or(config.Bind, "127.0.0.1:0"), n.logged.Logger()
	config.Machine, config.Links, config.OnChange = n, n, n.onChange
	config.diskFault, config.Alive = n.disk.beforeWrite, func() bool { return !n.hung.Load() }
	if n.Cluster, err = Start(config); err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) stop() {
	if n.Cluster != nil {
		if err := errors.Join(n.Close(), n.Cluster.config.Dir.Close()); err != nil {
			n.t.Error(err)
		}
	}
	n.standing = Standing{}
}

func (n *node) onChange(next Standing) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.standing.Leading && next.Leading && n.standing.Term != next.Term {
		n.t.Errorf("went from leading term %d straight to leading term %d", n.standing.Term, next.Term)
	}
	n.standing = next
}

func (n *node) Apply(command []byte) any {
	n.mu.Lock()
	defer n.mu.Unlock()
	word, _, _ := strings.Cut(string(command), "\x00") // the rest is padding
	n.words = append(n.words, word)
	return len(n.words)
}

func (n *node) MarshalBinary() ([]byte, error) { return json.Marshal(n.said()) }

func (n *node) UnmarshalBinary(data []byte) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return json.Unmarshal(data, &n.words)
}

func (*node) LinkUp(*peer.Link)                  {}
func (*node) Frames(*peer.Link, [][]byte) func() { return nil }
func (*node) LinkDown(*peer.Link, error)         {}

func (n *node) said() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.words)
}

func (n *node) stands() Standing {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.standing
}

// found starts size nodes, of which the later ones join the first.
func found(t testing.TB, size int, secrets ...string) []*node {
	t.Helper()
	var nodes []*node
	for i := range size {
		config := Config{Name: fmt.Sprint("n", i+1), BootstrapExpect: size, Secrets: secrets}
		if i > 0 {
			config.Join = []string{nodes[0].Addr()}
		}
		nodes = append(nodes, start(t, config))
	}
	settle(t, size, nodes...)
	return nodes
}

// settle waits until the nodes agree on a leader among them and on the number
// of voters, and are all linked.
func settle(t testing.TB, voters int, nodes ...*node) (leader *node) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%d nodes have a leader and %d voters", len(nodes), voters), func() bool {
		at := slices.IndexFunc(nodes, func(n *node) bool { return n.stands().Leading })
		if at < 0 {
			return false
		}
		leader = nodes[at]
		return !slices.ContainsFunc(nodes, func(n *node) bool {
			standing := n.stands()
			return standing.Leader != leader.self || len(standing.Voters) != voters ||
				slices.ContainsFunc(nodes, func(other *node) bool { return !n.port.Linked(other.self) })
		})
	})
	return leader
}

// onLeader makes a call until it succeeds: a busy machine can move the leadership.
func onLeader(t testing.TB, nodes []*node, call func(*node) error) {
	t.Helper()
	testenv.Eventually(t, "the leader takes the call", func() bool {
		return slices.ContainsFunc(nodes, func(n *node) bool { return n.stands().Leading && call(n) == nil })
	})
}

// say commits a word, and waits until all the nodes have it.
func say(t testing.TB, word string, nodes ...*node) {
	t.Helper()
	onLeader(t, nodes, func(n *node) error { _, err := n.Cluster.Apply([]byte(word)); return err })
	hear(t, word, nodes...)
}

func hear(t testing.TB, word string, nodes ...*node) {
	t.Helper()
	for _, n := range nodes {
		testenv.Eventually(t, n.config.Name+" has "+word, func() bool { return slices.Contains(n.said(), word) })
	}
}

func without(nodes []*node, n *node) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(other *node) bool { return other == n })
}
