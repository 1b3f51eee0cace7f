//go:build unix

package proctest_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/platform/peer"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// grown is a cluster whose first node has no --join, and was joined by two more.
func grown(t *testing.T, options proctest.Options) story {
	t.Parallel()
	options.Size = 1
	s := story{t, proctest.Start(t, options)}
	s.must(proctest.Restart(s.Add(), s.Add()))
	s.settle(s.Nodes...)
	testenv.Eventually(t, "the first node has left a marker", func() bool {
		markers, _ := os.ReadDir(s.markers())
		return len(markers) == 1
	})
	return s
}

func (s story) markers() string { return filepath.Join(s.Dir, "lockd", "members") }

func TestWipedFirstNodeNeverGrantsAHeldKey(t *testing.T) {
	for name, test := range map[string]struct {
		late, away time.Duration
		newMachine bool // so the marker is lost too
	}{
		"late":                  {late: 500 * time.Millisecond},
		"very late":             {late: 4 * time.Second},
		"far":                   {away: 40 * time.Millisecond},
		"late, on new machine":  {late: 500 * time.Millisecond, newMachine: true},
		"far, on a new machine": {away: 80 * time.Millisecond, newMachine: true},
	} {
		t.Run(name, func(t *testing.T) {
			var options proctest.Options
			if test.away > 0 {
				options.Place = proctest.Distance(t, test.away)
			}
			s := grown(t, options)
			first, others := s.Nodes[0], s.Nodes[1:]
			h, cluster := s.hold(others[0], "key"), s.identity(first).Cluster.ID
			s.must(proctest.Freeze(others...))
			s.wipe(first)
			if test.newMachine {
				s.must(os.RemoveAll(s.markers()))
			}
			s.must(first.Start())
			stop := s.covet(first, h)
			time.Sleep(test.late)
			s.must(proctest.Thaw(others...))
			s.settle(s.Nodes...)
			stop()
			if got := s.identity(first).Cluster.ID; got != cluster || voters(s.cluster(first)) != 3 {
				t.Errorf("it is in cluster %v, not %v: %+v", got, cluster, s.cluster(first))
			}
			s.survived(first, h)
		})
	}
}

func TestWipedFirstNodeSaysWhatItWaitsFor(t *testing.T) {
	s := grown(t, proctest.Options{})
	s.wipe(s.Nodes...)
	s.must(s.Nodes[0].Start())
	s.awaitUnready(s.Nodes[0], "if it is gone, delete "+s.markers())
	s.must(os.RemoveAll(s.markers()))
	s.settle(s.Nodes[0])
}

// foundSecondCluster has the first node do so, while the others are down.
func (s story) foundSecondCluster() {
	s.must(proctest.Kill(s.Nodes...))
	s.wipe(s.Nodes[0])
	s.must(os.RemoveAll(s.markers()))
	s.must(s.Nodes[0].Start())
	s.settle(s.Nodes[0])
}

func TestSecondClusterOfOneIsGivenUpForTheOlder(t *testing.T) {
	s := grown(t, proctest.Options{})
	first, h := s.Nodes[0], s.hold(s.Nodes[1], "key")
	s.foundSecondCluster()
	young := s.identity(first).Node
	s.must(proctest.Restart(s.Nodes[1:]...))
	s.settle(s.Nodes...)
	s.awaitLog(first, "its name and address belong to cluster")
	s.wantSetAside(first, young)
	s.survived(first, h)
}

func TestFounderOfASecondClusterWithOtherVotersStopsAndSaysWhy(t *testing.T) {
	s := grown(t, proctest.Options{})
	first, old := s.Nodes[0], slices.Clone(s.Nodes[1:])
	s.foundSecondCluster()
	young, joiner := s.identity(first).Node, s.Add()
	joiner.Args = []string{"--join", first.Cluster}
	s.must(joiner.Start())
	s.settle(first, joiner)
	s.must(proctest.Restart(old...))
	s.awaitLog(first, "Stop every node of this cluster")
	s.awaitUnready(first, "Stop every node of this cluster")
	if s.identity(first).Node != young {
		t.Error("it left the other voter without a majority")
	}
}

func TestWrongJoinDoesNotStopASingleNode(t *testing.T) {
	s := begin(t, 1)
	single, stranger := s.Nodes[0], s.Add()
	h, view := s.hold(single, "key"), s.cluster(single).View
	wrongJoin := stranger.Args
	stranger.Name, stranger.Args = single.Name, nil
	s.must(stranger.Start())
	s.settle(stranger)
	s.must(proctest.Stop(stranger))
	stranger.Args = wrongJoin
	s.must(stranger.Start())
	s.awaitLog(single, "correct --join")
	s.survived(single, h)
	if now := s.cluster(single).View; now != view {
		t.Errorf("the view went from %d to %d", view, now)
	}
}

func TestRefusedNodeFoundsNothing(t *testing.T) {
	s := grown(t, proctest.Options{Args: []string{"--cluster-secret", peer.NewSecret()}})
	first, h, right := s.Nodes[0], s.hold(s.Nodes[1], "key"), s.Args
	s.wipe(first)
	s.must(os.RemoveAll(s.markers()))
	s.Args = []string{"--cluster-secret", peer.NewSecret()}
	s.must(first.Start())
	stop := s.covet(first, h)
	s.awaitLog(first, "founds no cluster while it cannot talk")
	s.awaitUnready(first, "secrets differ")
	stop()
	s.must(proctest.Stop(first))
	s.Args = right
	s.must(first.Start())
	s.settle(s.Nodes...)
}
