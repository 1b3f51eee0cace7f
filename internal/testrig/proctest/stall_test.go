//go:build linux

package proctest_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// beginOnVolumes gives each node a disk of its own.
func beginOnVolumes(t *testing.T, size int) (story, map[*node]*proctest.Volume) {
	t.Parallel()
	var spare []*proctest.Volume
	for range size {
		spare = append(spare, proctest.NewVolume(t, 32<<20))
	}
	volumes := map[*node]*proctest.Volume{}
	return story{t, proctest.Start(t, proctest.Options{Size: size, Place: func(i int, n *node) {
		volumes[n] = spare[i]
		spare[i].Hold(n)
	}})}, volumes
}

// awaitRefusal waits until a health check fails, and says this.
func (s story) awaitRefusal(n *node, path, text string) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprintf("%s of %s says %q", path, n.Name, text), func() bool {
		err := s.try(n, http.MethodGet, path, nil, nil)
		return proctest.Code(err) == wire.CodeUnavailable && strings.Contains(err.Error(), text)
	})
}

func TestStalledDiskStopsOnlyItsNode(t *testing.T) {
	for _, name := range []string{"leader's writes", "leader's fsync", "follower's writes", "follower's fsync"} {
		t.Run(name, func(t *testing.T) {
			s, volumes := beginOnVolumes(t, 3)
			stalled := s.settle(s.Nodes...)
			if strings.HasPrefix(name, "follower") {
				stalled = s.Except(stalled)[0]
			}
			rest, holds := s.Except(stalled), s.holdEverywhere()
			var resume func()
			if strings.HasSuffix(name, "fsync") {
				resume = proctest.StallSyncs(t, stalled)
			} else {
				resume = volumes[stalled].Stall()
			}
			s.worksAfter("the stall", rest)
			s.awaitLog(stalled, "disk is stalled")
			s.awaitRefusal(stalled, "/healthz", "disk is stalled")
			s.awaitRefusal(stalled, "/readyz", "disk is stalled")

			follower := s.Except(stalled, s.settle(rest...))[0]
			s.must(proctest.Kill(follower))
			s.must(follower.Start())
			s.worksAfter("a follower's restart", rest)

			resume()
			s.settle(s.Nodes...)
			s.must(s.call(stalled, http.MethodGet, "/healthz", nil, nil))
			s.survived(stalled, holds...)
		})
	}
}

func TestStallIsNoticedInAnIdleCluster(t *testing.T) {
	s, volumes := beginOnVolumes(t, 3)
	leader := s.settle(s.Nodes...)
	volumes[leader].Stall()
	s.settle(s.Except(leader)...)
}

func TestLoneNodeGrantsWhileItsFsyncHangs(t *testing.T) {
	s := begin(t, 1)
	n := s.Nodes[0]
	session := s.open(n, "30s")
	proctest.StallSyncs(t, n)
	s.awaitWarning(n, "disk is stalled")
	_, err := s.acquire(n, session, "key", "0s")
	s.must(err)
}

func TestFullDiskOutlastsAnElection(t *testing.T) {
	s, volumes := beginOnVolumes(t, 3)
	leader := s.settle(s.Nodes...)
	full := s.Except(leader)[0]
	free := volumes[full].Fill()
	// Raft's file has some room of its own, which the incidents use up.
	testenv.Eventually(t, "Raft's file cannot grow", func() bool {
		s.deadlock(leader, leader, func() {})
		return strings.Contains(full.Log(), "cannot write to its disk")
	})
	s.awaitRefusal(full, "/readyz", "make room")
	s.must(s.try(full, http.MethodGet, "/healthz", nil, nil)) // a restart would not help
	s.must(proctest.Kill(leader))
	s.must(leader.Start())
	s.worksAfter("an election", s.Except(full))
	free()
	s.settle(s.Nodes...)
}
