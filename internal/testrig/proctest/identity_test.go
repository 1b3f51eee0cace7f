//go:build unix

package proctest_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// The steps of the stories about who a node and a cluster are.

func (s story) identity(n *node) (identity datadir.Identity) {
	s.Helper()
	data, err := os.ReadFile(filepath.Join(n.Dir, "identity.json"))
	s.must(err)
	s.must(json.Unmarshal(data, &identity))
	return identity
}

// backUp copies a node's directory at one instant, as a snapshot of its disk would.
func (s story) backUp(n *node) (backup string) {
	s.Helper()
	backup = filepath.Join(s.TempDir(), "backup")
	s.must(proctest.Freeze(n))
	s.must(exec.Command("cp", "-Rp", n.Dir, backup).Run())
	s.must(proctest.Thaw(n))
	return backup
}

// restore puts a backup in the place of a stopped node's directory.
func (s story) restore(n *node, backup string) {
	s.Helper()
	s.must(os.RemoveAll(n.Dir))
	s.must(exec.Command("cp", "-Rp", backup, n.Dir).Run())
}

// moveOn commits an incident, and waits until every node has saved that the
// others have it. Any backup from before is then out of date.
func (s story) moveOn() *wire.Incident {
	s.Helper()
	type report struct{ Index uint64 }
	remembered := func(n *node) (reports map[wire.NodeID]report) {
		data, _ := os.ReadFile(filepath.Join(n.Dir, datadir.ProgressFile)) // none yet is none remembered
		_ = json.Unmarshal(data, &reports)
		return reports
	}
	// Each incident adds to the log, and a backup has little that was not reported.
	var incident *wire.Incident
	for range 3 {
		var before uint64
		for _, n := range s.Nodes {
			for _, r := range remembered(n) {
				before = max(before, r.Index)
			}
		}
		incident = s.deadlock(s.Nodes[0], s.Nodes[1], func() {})
		for _, n := range s.Nodes {
			for _, other := range s.Except(n) {
				id := s.identity(other).Node
				testenv.Eventually(s, n.Name+" knows of "+other.Name+"'s progress", func() bool { return remembered(n)[id].Index > before })
			}
		}
	}
	return incident
}

func (s story) awaitIncident(n *node, want *wire.Incident) {
	s.Helper()
	testenv.Eventually(s, n.Name+" has incident "+want.ID, func() bool {
		var got wire.Incident
		return s.try(n, http.MethodGet, "/v1/deadlocks/"+want.ID, nil, &got) == nil && got.Victim == want.Victim
	})
}

func (s story) awaitReady(n *node) {
	s.Helper()
	testenv.Eventually(s, n.Name+" is ready", func() bool { return s.try(n, http.MethodGet, "/readyz", nil, nil) == nil })
}

// awaitUnready waits until /readyz fails, and says this.
func (s story) awaitUnready(n *node, text string) {
	s.Helper()
	testenv.Eventually(s, n.Name+"'s /readyz says "+text, func() bool {
		err := s.try(n, http.MethodGet, "/readyz", nil, nil)
		return err != nil && strings.Contains(err.Error(), text)
	})
}

func (s story) cluster(n *node) (cluster wire.Cluster) {
	s.Helper()
	s.must(s.call(n, http.MethodGet, "/v1/cluster", nil, &cluster))
	return cluster
}

func voters(cluster wire.Cluster) int {
	return len(slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n wire.Node) bool { return !n.Voter }))
}

// wantSetAside checks that n has a new id, and has kept the files of the old.
func (s story) wantSetAside(n *node, old wire.NodeID) {
	s.Helper()
	if s.identity(n).Node == old {
		s.Errorf("%s is still node %v", n.Name, old)
	}
	for _, name := range []string{"identity.json", "raft.db", "journal"} {
		_, err := os.Stat(filepath.Join(n.Dir, "set-aside-"+old.String(), name))
		s.must(err)
	}
}

// awaitExit waits for a node to fail by itself, and to say this.
func (s story) awaitExit(n *node, text string) {
	s.Helper()
	testenv.Eventually(s, n.Name+" exits", func() bool { return !n.Running() })
	if err := proctest.Kill(n); err == nil || !strings.Contains(err.Error(), "exit status 1") || !strings.Contains(n.Log(), text) {
		s.Fatalf("%s ended with %v, and without saying %q", n.Name, err, text)
	}
}

// meanwhile calls check again and again, until the returned function is called.
func (s story) meanwhile(check func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			check(ctx)
		}
	})
	stop = func() { cancel(); running.Wait() }
	s.Cleanup(stop)
	return stop
}

// covet keeps asking n for a held key, and fails the test if it is granted.
func (s story) covet(n *node, h hold) (stop func()) {
	return s.meanwhile(func(ctx context.Context) {
		if n.Call(ctx, http.MethodPost, "/v1/acquire", body{"key": h.key, "wait": "0s"}, nil) == nil {
			s.Errorf("%s granted %q, which is held", n.Name, h.key)
		}
	})
}

// grantsAbove ends any grace period, and checks that h's key then gets a higher fence.
func (s story) grantsAbove(n *node, h hold) {
	s.Helper()
	var fence wire.Fence
	testenv.Eventually(s, "the key is granted", func() bool {
		s.operate(n, "cluster", "end-grace")
		_ = s.call(n, http.MethodDelete, "/v1/sessions/"+h.session, nil, nil) // it may have been lost
		var err error
		fence, err = s.acquire(n, s.open(n, "30s"), h.key, "1s")
		return err == nil
	})
	if fence <= h.fence {
		s.Errorf("fence %d came after %d", fence, h.fence)
	}
}
