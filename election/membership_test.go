package election

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/peer"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestClusterGrowsFromOneToFive(t *testing.T) {
	nodes := found(t, 1, "a secret for five nodes")
	say(t, "alone", nodes...)
	for len(nodes) < 5 {
		for range 2 {
			nodes = append(nodes, start(t, Config{Name: fmt.Sprint("n", len(nodes)+1), Join: []string{nodes[0].Addr()}, Secrets: nodes[0].config.Secrets}))
		}
		settle(t, len(nodes), nodes...)
	}
	hear(t, "alone", nodes...)
	for _, n := range nodes {
		if n.logged.Count("level=WARN")+n.logged.Count("level=ERROR") > 0 {
			t.Errorf("%s logged:\n%s", n.config.Name, n.logged.String())
		}
	}
}

func TestEveryAddressChangesAtOnce(t *testing.T) {
	nodes := found(t, 3)
	say(t, "before", nodes...)
	for _, n := range nodes {
		n.stop()
	}
	for _, n := range nodes {
		n.config.Join = []string{nodes[0].Addr()}
		n.start()
	}
	settle(t, 3, nodes...)
	hear(t, "before", nodes...)
}

func TestRestartedNodeRemembersTheOthers(t *testing.T) {
	nodes := found(t, 3)
	n1, n2, n3 := nodes[0], nodes[1], nodes[2]
	testenv.Eventually(t, "n2 has saved both others", func() bool {
		var saved []peer.Contact
		testenv.Check(t, n2.Cluster.config.Dir.ReadJSON(datadir.ContactsFile, &saved))
		return slices.Contains(saved, n1.port.Self()) && slices.Contains(saved, n3.port.Self())
	})
	n3.stop()
	n2.stop()
	n2.config.Join = nil
	n2.start()
	say(t, "two are enough", n1, n2)
	want := Node{ID: n3.self, Name: "n3", Voter: true}
	if got := n2.Nodes(); len(got) != 3 || got[2] != want {
		t.Errorf("n2 lists %+v", got)
	}
	newcomer := start(t, Config{Name: "n4", Join: []string{n1.Addr()}})
	testenv.Eventually(t, "a newcomer can name it", func() bool { return slices.Contains(newcomer.Nodes(), want) })
}

func TestRemovedNodeStaysOut(t *testing.T) {
	for _, who := range []string{"follower", "leader"} {
		t.Run(who, func(t *testing.T) {
			nodes := found(t, 3)
			removed := settle(t, 3, nodes...)
			if who == "follower" {
				removed = without(nodes, removed)[0]
			}
			rest := without(nodes, removed)
			onLeader(t, nodes, func(n *node) error { return n.Remove(removed.self) })
			testenv.Eventually(t, "it says why", func() bool { return removed.logged.Count("was removed") == 1 })

			// The record outlives both the log and the processes.
			say(t, "after", rest...)
			for _, n := range rest {
				if err := n.raft.Snapshot().Error(); err != nil {
					t.Fatal(err)
				}
				n.stop()
				n.start()
				settle(t, 2, rest...)
			}
			removed.stop()
			removed.config.Join = []string{rest[0].Addr(), rest[1].Addr()}
			removed.start()
			testenv.Eventually(t, "it says why again", func() bool { return removed.logged.Count("was removed") == 2 })
			if leader := settle(t, 2, rest...); len(leader.Nodes()) != 2 {
				t.Errorf("the nodes are %+v", leader.Nodes())
			}
		})
	}
}

func TestRemovalThatWouldLoseTheQuorumIsRefused(t *testing.T) {
	nodes := found(t, 3)
	nodes[2].stop()
	testenv.Eventually(t, "the leader refuses", func() bool {
		leader := settle(t, 3, nodes[:2]...)
		return !leader.port.Linked(nodes[2].self) && errors.Is(leader.Remove(nodes[0].self), ErrNeeded)
	})
}

func TestLeadershipPassesOn(t *testing.T) {
	nodes := found(t, 3)
	for _, heir := range nodes {
		testenv.Eventually(t, heir.config.Name+" leads", func() bool {
			leader := settle(t, 3, nodes...)
			if leader != heir {
				t.Log(leader.StepDown(t.Context(), heir.self))
			}
			return leader == heir
		})
	}
	leader := settle(t, 3, nodes...)
	leader.stop()
	say(t, "survived", without(nodes, leader)...)
	if err := found(t, 1)[0].StepDown(t.Context(), 0); !errors.Is(err, ErrNoSuccessor) {
		t.Errorf("a lone node stepped down with %v", err)
	}
}

func TestSurvivorCampaignsUnlessAnotherCanWin(t *testing.T) {
	const gone, elected = 1, 7 // the leader, and its term
	for name, test := range map[string]struct {
		leader      wire.NodeID
		term, rival uint64
		open        bool
	}{
		"nobody has stood":          {gone, elected, elected, true},
		"a rival's log is short":    {0, elected + 1, elected, true},
		"a rival has just asked":    {gone, elected, elected + 1, false},
		"our vote is being written": {0, elected + 1, elected + 1, false},
		"a rival has won":           {2, elected + 1, elected + 1, false},
	} {
		var r race
		if r.rivalTerm.Store(test.rival); r.isOpen(gone, test.leader, test.term) != test.open {
			t.Errorf("%s: want open to be %v", name, test.open)
		}
	}
}

// Raft backs off from a follower for each failure that it sees.
func TestRaftSeesNoFailureWhileAFollowerIsDown(t *testing.T) {
	nodes := found(t, 3)
	leader := settle(t, 3, nodes...)
	term, failures := leader.raft.CurrentTerm(), make(chan raft.Observation, 1)
	leader.raft.RegisterObserver(raft.NewObserver(failures, false, func(o *raft.Observation) bool {
		_, failed := o.Data.(raft.FailedHeartbeatObservation)
		return failed && leader.leads(term)
	}))
	follower := without(nodes, leader)[0]
	follower.stop()
	time.Sleep(3 * retryPause)
	follower.start()
	say(t, "back", nodes...)
	if len(failures) > 0 {
		t.Errorf("Raft saw %+v", (<-failures).Data)
	}
}

func TestLogIsBoundedAndAReturningNodeCatchesUp(t *testing.T) {
	nodes := found(t, 3)
	absent, present := nodes[2], nodes[:2]
	absent.stop()
	var writers sync.WaitGroup
	for range 64 {
		writers.Go(func() {
			for range maxLogEntries / 64 {
				onLeader(t, present, func(n *node) error { _, err := n.Cluster.Apply([]byte("filler")); return err })
			}
		})
	}
	writers.Wait()
	for _, n := range present {
		testenv.Eventually(t, "the log is cut", func() bool { first, _ := n.store.FirstIndex(); return first > keptEntries })
	}
	absent.start()
	say(t, "back", nodes...)
	if got, want := len(absent.said()), maxLogEntries; got <= want {
		t.Errorf("it has %d words, want over %d", got, want)
	}
	for _, n := range nodes {
		if n.logged.Count("level=ERROR") > 0 {
			t.Errorf("%s logged:\n%s", n.config.Name, n.logged.String())
		}
	}
}

func TestSecretIsRotatedByRollingRestarts(t *testing.T) {
	before, after := peer.NewSecret(), peer.NewSecret()
	nodes := found(t, 3, before)
	for _, secrets := range [][]string{{before, after}, {after, before}, {after}} {
		for _, n := range nodes {
			n.stop()
			n.config.Secrets = secrets
			n.start()
			settle(t, 3, nodes...)
		}
	}
	for _, n := range nodes {
		testenv.Eventually(t, "gossip works", func() bool { return n.gossip.list.NumMembers() == 3 })
	}
}

func BenchmarkCommit(b *testing.B) {
	leader, command := settle(b, 3, found(b, 3)...), make([]byte, 256)
	for b.Loop() {
		if _, err := leader.Cluster.Apply(command); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkSuccession times from a leader's exit to the next one's first commit.
func BenchmarkSuccession(b *testing.B) {
	nodes := found(b, 3)
	var longest time.Duration
	for b.Loop() {
		b.StopTimer()
		leader := settle(b, 3, nodes...)
		b.StartTimer()
		began := time.Now()
		leader.stop()
		settle(b, 3, without(nodes, leader)...)
		longest = max(longest, time.Since(began))
		b.StopTimer()
		leader.start()
		b.StartTimer()
	}
	b.ReportMetric(longest.Seconds()*1000, "longest-ms")
}
