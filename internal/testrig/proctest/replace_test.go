//go:build unix

package proctest_test

import (
	"context"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestNodesAreWipedOneAfterAnother(t *testing.T) {
	for _, address := range []string{"same", "new"} {
		t.Run("at the "+address+" address", func(t *testing.T) {
			s := begin(t, 3)
			holds := s.holdEverywhere()
			stop := s.meanwhile(func(ctx context.Context) {
				for _, n := range s.Nodes {
					var cluster wire.Cluster
					if n.Call(ctx, http.MethodGet, "/v1/cluster", nil, &cluster) == nil && voters(cluster) > 3 {
						t.Errorf("%s sees %+v", n.Name, cluster)
					}
				}
			})
			for i, n := range s.Nodes {
				s.wipe(n)
				if address == "new" {
					n.Cluster, n.Args = testenv.FreeAddr(), []string{"--join", s.Nodes[(i+1)%3].Cluster}
				}
				s.must(n.Start())
				s.awaitReady(n)
			}
			s.settle(s.Nodes...)
			stop()
			s.survived(s.Nodes[0], holds...)
		})
	}
}

func TestNodesThatShareANameDoNotReplaceEachOther(t *testing.T) {
	s := begin(t, 3)
	twin := s.Add()
	twin.Name = s.Nodes[2].Name
	s.must(twin.Start())
	s.settle(s.Nodes...)

	// With several of one name, a third does not stand in for the one that is down.
	s.must(proctest.Kill(twin))
	third := s.Add()
	third.Name = twin.Name
	s.must(third.Start())
	s.awaitReady(third)
	s.must(twin.Start())
	s.settle(s.Nodes...)
}

func (s story) recover(n *node, flags ...string) (string, error) {
	out, err := exec.Command(s.Binary, append([]string{"cluster", "recover", "--data-dir", n.Dir}, flags...)...).CombinedOutput()
	return string(out), err
}

func TestOneCommandCarriesOnFromASurvivor(t *testing.T) {
	s := begin(t, 3)
	survivor, lost := s.Nodes[0], s.Nodes[1:]
	incident := s.deadlock(survivor, lost[0], func() {})
	s.history(survivor, incident)
	h := s.hold(lost[0], "key")
	s.wipe(lost...)
	s.must(proctest.Restart(lost...))
	s.awaitUnready(survivor, "lockd cluster recover")
	s.awaitUnready(lost[0], "lockd cluster recover")

	if out, err := s.recover(survivor, "--majority-is-gone"); err == nil || !strings.Contains(out, "in use") {
		t.Fatalf("on a running node it ended with %v: %s", err, out)
	}
	s.must(proctest.Stop(survivor))
	if out, err := s.recover(survivor); err == nil || !strings.Contains(out, "add --majority-is-gone") {
		t.Fatalf("unconfirmed, it ended with %v: %s", err, out)
	}
	if out, err := s.recover(survivor, "--majority-is-gone"); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	s.must(survivor.Start())
	stop := s.covet(survivor, h)
	testenv.Eventually(t, "the empty nodes have joined, in a grace period", func() bool {
		cluster := s.cluster(survivor)
		return voters(cluster) == 3 && cluster.Active && cluster.Grace > 0
	})
	stop()
	s.grantsAbove(lost[1], h)
	s.settle(s.Nodes...)
	s.history(lost[1], incident)
}

func TestLostNodesThatComeBackJoinTheRecoveredCluster(t *testing.T) {
	s := begin(t, 3)
	survivor, lost := s.Nodes[0], s.Nodes[1:]
	s.must(proctest.Kill(survivor)) // so that it is stale
	s.settle(lost...)
	h := s.hold(lost[0], "key")
	s.must(proctest.Kill(lost...))
	old := []wire.NodeID{s.identity(lost[0]).Node, s.identity(lost[1]).Node}
	if out, err := s.recover(survivor, "--majority-is-gone"); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	s.must(survivor.Start())
	s.grantsAbove(survivor, h)

	held := s.hold(survivor, "taken after the recovery")
	s.must(proctest.Restart(lost...))
	stop := s.covet(lost[0], held)
	s.settle(s.Nodes...)
	stop()
	for i, n := range lost {
		s.awaitLog(n, "has been recovered without it")
		s.wantSetAside(n, old[i])
	}
	s.survived(lost[0], held)
}
