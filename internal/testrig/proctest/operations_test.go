//go:build unix

package proctest_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
	"github.com/lockd/lockd/internal/testrig/chaos"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestClusterGrowsFromOneToThreeToFive(t *testing.T) {
	s := begin(t, 1)
	var holds []hold
	for len(s.Nodes) < 5 {
		holds = append(holds, s.hold(s.Nodes[0], "taken among "+s.Nodes[len(s.Nodes)-1].Name))
		s.must(proctest.Restart(s.Add(), s.Add()))
		s.settle(s.Nodes...)
	}
	s.must(proctest.Kill(s.Nodes[:2]...))
	s.survived(s.Nodes[4], holds...)
}

func TestAddressesChange(t *testing.T) {
	s := begin(t, 3)
	for _, movers := range [][]*node{s.Nodes[:1], s.Nodes} {
		holds := s.holdEverywhere()
		s.must(proctest.Kill(movers...))
		for _, n := range movers {
			n.Cluster = testenv.FreeAddr()
		}
		for _, n := range movers {
			n.Args = []string{"--join", s.Nodes[1].Cluster}
		}
		s.must(proctest.Restart(movers...))
		s.settle(s.Nodes...)
		s.survived(s.Nodes[0], holds...)
	}
}

func TestRunningNodesAreRemovedDownToOne(t *testing.T) {
	s := begin(t, 3)
	holds, detector := s.holdEverywhere(), s.settle(s.Nodes...)
	rest := s.Except(detector)
	for _, removed := range []*node{detector, rest[1]} {
		s.operate(rest[0], "cluster", "remove", removed.Name)
		s.awaitLog(removed, "was removed from the cluster")
	}
	s.settle(rest[0])
	s.survived(rest[0], holds...)
}

func TestSecondProcessOnADirectoryIsRefused(t *testing.T) {
	s := begin(t, 1)
	h, intruder := s.hold(s.Nodes[0], "key"), s.Add()
	intruder.Dir = s.Nodes[0].Dir
	if out, err := intruder.Command().CombinedOutput(); err == nil || !strings.Contains(string(out), "in use by another lockd process") {
		t.Errorf("it ended with %v, saying %s", err, out)
	}
	s.survived(s.Nodes[0], h)
}

func TestWrongSecretCannotJoin(t *testing.T) {
	s := begin(t, 1, "--cluster-secret", peer.NewSecret())
	member, stranger := s.Nodes[0], s.Add()
	s.Args = []string{"--cluster-secret", peer.NewSecret()}
	s.must(stranger.Start())
	s.awaitLog(stranger, "secrets differ")
	s.awaitLog(member, "secrets differ")
	var cluster wire.Cluster
	s.must(s.try(member, http.MethodGet, "/v1/cluster", nil, &cluster))
	if len(cluster.Nodes) != 1 || s.try(stranger, http.MethodGet, "/readyz", nil, nil) == nil {
		t.Errorf("the stranger got in: %+v", cluster)
	}
}

func TestRollingRestartsUnderLoadRotateTheSecret(t *testing.T) {
	before, after := peer.NewSecret(), peer.NewSecret()
	s := begin(t, 3, "--cluster-secret", before)
	holds := s.holdEverywhere()
	load, err := chaos.NewLoad(s.Cluster)
	s.must(err)
	defer load.Close()
	load.Start(t.Context())
	for _, secrets := range []string{before + "," + after, after + "," + before, after} {
		s.Args = []string{"--cluster-secret", secrets}
		for _, n := range s.Nodes {
			s.must(proctest.Stop(n))
			s.must(n.Start())
			s.settle(s.Nodes...)
		}
	}
	s.must(load.Finish(t.Context()))
	s.survived(s.Nodes[0], holds...)
	for _, n := range s.Nodes {
		if log := n.Log(); strings.Contains(log, "ERROR") || strings.Contains(log, before) || strings.Contains(log, after) {
			t.Errorf("%s logged an error or a secret", n.Name)
		}
	}
}
