//go:build unix

package proctest_test

import (
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestRolledBackNodeRejoinsAsANewOne(t *testing.T) {
	for _, killed := range []string{"alone", "with the others"} {
		t.Run(killed, func(t *testing.T) {
			s := begin(t, 3)
			n := s.Nodes[0]
			backup, old := s.backUp(n), s.identity(n).Node
			s.settle(s.Nodes...)
			s.moveOn()
			holds, down := s.holdEverywhere(), s.Nodes
			if killed == "alone" {
				down = down[:1]
			}
			s.must(proctest.Kill(down...))
			s.restore(n, backup)
			s.must(proctest.Restart(down...))
			s.awaitLog(n, "was rolled back")
			s.settle(s.Nodes...)
			s.wantSetAside(n, old)
			s.survived(n, holds...)
		})
	}
}

func TestRolledBackNodeWaitsForAMajorityOfTheOthers(t *testing.T) {
	s := begin(t, 3)
	n, witness, absent := s.Nodes[0], s.Nodes[1], s.Nodes[2]
	backup, old := s.backUp(n), s.identity(n).Node
	s.settle(s.Nodes...)
	s.moveOn()
	holds := s.holdEverywhere()
	s.must(proctest.Kill(s.Nodes...))
	s.restore(n, backup)
	s.must(proctest.Restart(n, witness))
	s.awaitLog(witness, "there is no leader")
	s.awaitUnready(n, "so it does not vote")
	if cluster := s.cluster(witness); cluster.Detector != "" || s.identity(n).Node != old {
		t.Fatalf("it did not wait: %+v", cluster)
	}

	// It remembers, although nobody is there to tell it again.
	s.must(proctest.Kill(n, witness))
	s.must(n.Start())
	s.awaitUnready(n, "so it does not vote")

	s.must(proctest.Restart(witness, absent))
	s.settle(s.Nodes...)
	s.wantSetAside(n, old)
	s.survived(n, holds...)
}

func TestClusterComesUpFromBackupsOfDifferentTimes(t *testing.T) {
	for name, early := range map[string]int{"all at once": 0, "the two oldest first": 2} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, 3)
			incident := s.deadlock(s.Nodes[0], s.Nodes[1], func() {})
			s.awaitIncident(s.Nodes[0], incident)
			backups := []string{s.backUp(s.Nodes[0])}
			if early == 0 {
				s.moveOn()
			}
			backups = append(backups, s.backUp(s.Nodes[1]))
			s.moveOn()
			backups = append(backups, s.backUp(s.Nodes[2]))
			h := s.hold(s.Nodes[0], "key")
			s.must(proctest.Kill(s.Nodes...))
			for i, n := range s.Nodes {
				s.restore(n, backups[i])
			}
			s.must(proctest.Restart(s.Nodes[:early]...))
			if early > 0 {
				testenv.Eventually(t, "they go on, or know that they cannot", func() bool {
					return s.cluster(s.Nodes[0]).Detector != "" || strings.Contains(s.Nodes[0].Log(), "does not vote")
				})
			}
			s.must(proctest.Restart(s.Nodes[early:]...))
			testenv.Eventually(t, "three voters are active", func() bool {
				cluster := s.cluster(s.Nodes[0])
				return cluster.Active && voters(cluster) == 3 && len(cluster.Nodes) == 3 && strings.Count(s.Nodes[0].Log()+s.Nodes[2].Log(), "rejoins as a new node\"") > 0
			})
			s.grantsAbove(s.Nodes[0], h)
			s.settle(s.Nodes...)
			s.awaitIncident(s.Nodes[0], incident)
		})
	}
}

func TestCopyOfTheLeadersDirectoryExitsAndDisturbsNobody(t *testing.T) {
	for name, test := range map[string]struct{ sameName, restarted, callsOriginal bool }{
		"under another name":              {},
		"with --join naming the original": {callsOriginal: true},
		"under the same name":             {sameName: true},
		"after the original restarted":    {sameName: true, restarted: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, 3)
			members := s.Nodes
			leader := s.settle(members...)
			backup := s.backUp(leader)
			if test.restarted {
				s.must(proctest.Stop(leader))
				s.must(leader.Start())
			}
			s.settle(members...)
			holds, clone := s.holdEverywhere(), s.Add()
			if test.sameName {
				clone.Name = leader.Name
			}
			if !test.callsOriginal {
				clone.Args = nil // so only the other nodes can tell
			}
			s.restore(clone, backup)
			s.settle(members...)
			before := s.cluster(leader)
			for range 2 { // as a service manager would
				s.must(clone.Start())
				s.awaitExit(clone, "it is a copy of the directory of a running node: empty it")
			}
			if after := s.cluster(leader); after.View != before.View || len(after.Nodes) != 3 {
				t.Errorf("the cluster went from %+v to %+v", before, after)
			}
			s.survived(leader, holds...)

			id := s.identity(leader).Node
			s.must(proctest.Stop(leader))
			s.must(leader.Start())
			s.settle(members...)
			if s.identity(leader).Node != id {
				t.Error("the original lost its id")
			}
		})
	}
}

func TestCopyOfASingleNodeThatJoinsItExits(t *testing.T) {
	s := begin(t, 1)
	original, clone := s.Nodes[0], s.Add()
	h := s.hold(original, "key")
	s.restore(clone, s.backUp(original))
	s.must(clone.Start())
	s.awaitExit(clone, "it is a copy of the directory of a running node")
	s.awaitLog(original, "turned away a copy")
	s.survived(original, h)
}

func TestNodeThatMovesAndRestartsKeepsItsID(t *testing.T) {
	s := begin(t, 3)
	s.moveOn()
	for _, n := range s.Nodes {
		id := s.identity(n).Node
		s.must(proctest.Kill(n))
		n.Cluster = testenv.FreeAddr()
		s.must(n.Start())
		s.settle(s.Nodes...)
		if s.identity(n).Node != id {
			t.Errorf("%s was taken for a copy", n.Name)
		}
	}
}
