package election

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestLoneNodeLeadsAndRemembers(t *testing.T) {
	n := found(t, 1)[0]
	if result, err := n.Cluster.Apply([]byte("first")); result != 1 || err != nil {
		t.Fatalf("Apply = %v, %v", result, err)
	}
	n.stop()
	if _, err := n.Cluster.Apply([]byte("late")); err == nil {
		t.Error("a closed node took a command")
	}
	n.start()
	settle(t, 1, n)
	if said := n.said(); len(said) != 1 || n.logged.String() != "" {
		t.Errorf("it leads with %q, and logged %q", said, n.logged.String())
	}
}

func TestMoreNodesThanExpectedFormOneCluster(t *testing.T) {
	for _, expect := range []int{1, 2, 3} {
		var addrs []string
		for range 6 {
			addrs = append(addrs, testenv.FreeAddr())
		}
		var nodes []*node
		for i, addr := range addrs {
			nodes = append(nodes, start(t, Config{Name: fmt.Sprint("n", i), Bind: addr, Join: addrs, BootstrapExpect: expect}))
		}
		settle(t, 6, nodes...)
		say(t, "one", nodes...)
		for _, n := range nodes {
			n.stop()
		}
	}
}

func TestFoundingNeedsEnoughNodesAndMostSeeds(t *testing.T) {
	f := &founder{member: &member{self: 1}}
	for _, test := range []struct {
		expect, replies int
		seeds           [][]wire.NodeID
		want            string
	}{
		{3, 3, [][]wire.NodeID{{1}, {2}, {3}, nil, nil}, ""},
		{3, 3, [][]wire.NodeID{{2}, {3}, nil, nil}, ""},
		{3, 3, [][]wire.NodeID{{1, 2, 3}}, ""},
		{3, 2, [][]wire.NodeID{{1}, {2}, nil}, "found 2 of the 3"},
		{3, 3, [][]wire.NodeID{{1}, {2}, {3}, nil, nil, nil}, "too few"},
		{1, 1, [][]wire.NodeID{{1}, nil, nil}, "too few"}, // wiped, and cut off from the rest
		{1, 1, [][]wire.NodeID{nil}, "too few"},
	} {
		replies := map[wire.NodeID]reply{}
		for id := range test.replies {
			replies[wire.NodeID(id+1)] = reply{Expect: test.expect}
		}
		if got := f.shortfall(replies, test.seeds); (got == "") != (test.want == "") || !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestNodeVotesForOneFounder(t *testing.T) {
	var p founderVote
	if !p.give(1) || p.give(2) || !p.give(1) {
		t.Error("want a vote to the first founder only")
	}
}

func TestWipedNodeTakesItsNamesakesPlace(t *testing.T) {
	nodes := found(t, 3)
	say(t, "before", nodes...)
	old := nodes[2]
	old.stop()
	wiped := start(t, Config{Name: "n3", Bind: old.Addr(), Join: []string{old.Addr(), nodes[0].Addr()}, BootstrapExpect: 1})
	nodes[2] = wiped
	awaitVote(t, wiped)
	hear(t, "before", wiped)
	if leader := settle(t, 3, nodes...); len(leader.Nodes()) != 3 {
		t.Errorf("the nodes are %+v", leader.Nodes())
	}
}

func TestWipedNodeWithoutSeedsIsClaimedByItsCluster(t *testing.T) {
	nodes := found(t, 3)
	nodes[0].stop()
	nodes[0] = start(t, Config{Name: "n1", Bind: nodes[0].Addr(), ListenFirst: testenv.Patience})
	awaitVote(t, nodes[0])
	settle(t, 3, nodes...)
}

func awaitVote(t *testing.T, n *node) {
	t.Helper()
	testenv.Eventually(t, "it is a voter", func() bool { return slices.Contains(n.stands().Voters, n.self) })
}

func TestJoinIsRetriedAndTakesNames(t *testing.T) {
	addr := testenv.FreeAddr()
	early := start(t, Config{Name: "early", Join: []string{strings.Replace(addr, "127.0.0.1", "localhost", 1)}})
	settle(t, 2, early, start(t, Config{Name: "late", Bind: addr}))
}

func TestWrongSecretCannotJoin(t *testing.T) {
	member := found(t, 1, peer.NewSecret())[0]
	stranger := start(t, Config{Name: "stranger", Join: []string{member.Addr()}, Secrets: []string{peer.NewSecret()}})
	testenv.Eventually(t, "the stranger says why", func() bool { return stranger.logged.Count("secrets differ") == 1 })
	if len(member.Nodes()) != 1 || len(stranger.Nodes()) != 1 {
		t.Errorf("they know %v and %v", member.Nodes(), stranger.Nodes())
	}
}

func TestSharedNameIsReported(t *testing.T) {
	first := found(t, 1)[0]
	start(t, Config{Name: "n1", Join: []string{first.Addr()}})
	testenv.Eventually(t, "the log names the fault", func() bool { return first.logged.Count("the same name") == 1 })
}
