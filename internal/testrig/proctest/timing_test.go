//go:build linux

package proctest_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// awaitWarning waits until a node is ready, but warns of this there and in its log.
func (s story) awaitWarning(n *node, text string) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprintf("%s is ready, and warns %q", n.Name, text), func() bool {
		var answer struct{ Warning string }
		return s.try(n, http.MethodGet, "/readyz", nil, &answer) == nil && strings.Contains(answer.Warning, text)
	})
	s.awaitLog(n, text)
}

// worksAfter checks that two nodes grant and break a deadlock after an event,
// and logs how long that took.
func (s story) worksAfter(event string, nodes []*node) {
	s.Helper()
	began := time.Now()
	s.deadlock(nodes[0], nodes[len(nodes)-1], func() {})
	s.Logf("a deadlock was made and broken %v after %s", time.Since(began).Round(time.Millisecond), event)
}

func TestSlowDisksElectALeader(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	for name, delays := range map[string][]time.Duration{
		"all 50 ms": {50 * ms, 50 * ms, 50 * ms}, "one 150 ms": {150 * ms, 0, 0}, "all 300 ms": {300 * ms, 300 * ms, 300 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := story{t, proctest.Start(t, proctest.Options{Size: 3, Place: func(i int, n *node) {
				if delays[i] > 0 {
					n.Wrapper = proctest.SlowDisk(t, delays[i])
				}
			}})}
			s.awaitWarning(s.Nodes[0], "disk is slow")
			dead := s.settle(s.Nodes...)
			if dead == s.Nodes[0] {
				dead = s.Nodes[1] // so that every majority needs the slow one
			}
			s.must(proctest.Kill(dead))
			s.worksAfter("a node's death", s.Except(dead))
		})
	}
}

// leadsThrough reports whether n is the leader for as long as work takes.
func (s story) leadsThrough(n *node, work func()) bool {
	leads := true
	stop := s.meanwhile(func(ctx context.Context) {
		var cluster wire.Cluster
		if n.Call(ctx, http.MethodGet, "/v1/cluster", nil, &cluster) == nil && cluster.Detector != n.Name {
			leads = false
		}
	})
	work()
	stop()
	return leads
}

func TestDistantNodesElectALeaderAndKeepIt(t *testing.T) {
	t.Parallel()
	for _, delay := range []time.Duration{150 * time.Millisecond, 250 * time.Millisecond} {
		t.Run(delay.String(), func(t *testing.T) {
			t.Parallel()
			s := story{t, proctest.Start(t, proctest.Options{Size: 3, Place: proctest.Distance(t, delay)})}
			s.awaitWarning(s.Nodes[0], "far away")
			// A pause of the leader rightly costs an election, but distance alone must not.
			var leader *node
			testenv.Eventually(t, "one leader lasts while a deadlock is made and broken", func() bool {
				leader = s.settle(s.Nodes...)
				return s.leadsThrough(leader, func() { s.worksAfter("the start", s.Nodes) })
			})
			s.must(proctest.Kill(leader))
			s.worksAfter("the leader's death", s.Except(leader))
		})
	}
}
