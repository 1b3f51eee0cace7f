package election

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// faultyDisk stands between a node and Raft's file.
type faultyDisk struct {
	delay   atomic.Int64
	full    atomic.Bool
	stalled sync.RWMutex
}

func (d *faultyDisk) beforeWrite() error {
	d.stalled.RLock()
	defer d.stalled.RUnlock()
	time.Sleep(time.Duration(d.delay.Load()))
	if d.full.Load() {
		return syscall.ENOSPC
	}
	return nil
}

func (n *node) stall() (resume func()) {
	n.disk.stalled.Lock()
	resume = sync.OnceFunc(n.disk.stalled.Unlock)
	n.t.Cleanup(resume)
	return resume
}

func (n *node) awaitUnfit(text string) {
	n.t.Helper()
	testenv.Eventually(n.t, n.config.Name+" is unfit: "+text, func() bool {
		s := n.stands()
		return strings.Contains(s.Unfit, text) && !s.Leading && n.logged.Count(text) > 0
	})
}

func (n *node) awaitFit() {
	n.t.Helper()
	testenv.Eventually(n.t, n.config.Name+" is fit", func() bool { return n.stands().Unfit == "" && n.Alive() == nil })
}

func TestLeaderWithAStalledDiskIsReplaced(t *testing.T) {
	for _, state := range []string{"idle", "committing"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			nodes := found(t, 3)
			stalled := settle(t, 3, nodes...)
			rest := without(nodes, stalled)
			resume := stalled.stall()
			if state == "committing" {
				go stalled.Cluster.Apply([]byte("stuck")) //nolint:errcheck // its outcome is open
			}
			stalled.awaitUnfit("disk is stalled")
			if err := stalled.health.maySend(); !errors.Is(err, errWithdrawn) {
				t.Fatalf("the stalled node's messages meet %v", err)
			}
			say(t, "meanwhile", rest...)
			if err := stalled.Alive(); !errors.Is(err, errStalled) || len(stalled.Nodes()) != 3 {
				t.Errorf("the stalled node is alive with %v, and lists %v", err, stalled.Nodes())
			}

			rest[0].stop()
			testenv.Eventually(t, "the last node names both others", func() bool {
				why := rest[1].stands().Leaderless
				return strings.Contains(why, stalled.config.Name+" cannot use its disk") && strings.Contains(why, rest[0].config.Name+" cannot be reached")
			})
			rest[0].start()
			say(t, "after a restart", rest...)

			resume()
			stalled.awaitFit()
			hear(t, "after a restart", stalled)
		})
	}
}

func TestNobodyWithdrawsWhenNobodyCouldTakeOver(t *testing.T) {
	for name, size := range map[string]int{"alone": 1, "all of three": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := found(t, size)
			var resumes []func()
			for _, n := range nodes {
				resumes = append(resumes, n.stall())
			}
			for _, n := range nodes {
				testenv.Eventually(t, "the stall is noticed", func() bool { return n.Alive() != nil && n.logged.Count("disk is stalled") > 0 })
			}
			time.Sleep(2 * vitalsPeriod)
			for i, n := range nodes {
				if n.logged.Count("leaving the work") > 0 {
					t.Errorf("%s logged:\n%s", n.config.Name, n.logged.String())
				}
				defer n.awaitFit()
				defer resumes[i]()
			}
		})
	}
}

// Raft panics if it cannot store a new term.
func TestNodeWithAFullDiskSitsOutAnElection(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	leader := settle(t, 3, nodes...)
	full := without(nodes, leader)[0]
	rest := without(nodes, full)
	full.disk.full.Store(true)
	full.awaitUnfit("make room")
	term := leader.raft.CurrentTerm()
	onLeader(t, rest, func(n *node) error { return n.StepDown(t.Context(), 0) })
	testenv.Eventually(t, "it hears of a new term", func() bool { return full.raft.CurrentTerm() > term })
	say(t, "meanwhile", rest...)
	full.disk.full.Store(false)
	full.awaitFit()
	hear(t, "meanwhile", full)
}

func TestHungLeaderFallsSilent(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	hung := settle(t, 3, nodes...)
	rest := without(nodes, hung)
	hung.hung.Store(true)
	testenv.Eventually(t, "its links end", func() bool {
		return errors.Is(hung.Alive(), errHung) && !slices.ContainsFunc(rest, func(n *node) bool { return n.port.Linked(hung.self) })
	})
	say(t, "meanwhile", rest...)
	hung.hung.Store(false)
	settle(t, 3, nodes...)
}

func TestStepDownFallsBackToSilence(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	leader := settle(t, 3, nodes...)
	// This holds Raft's loop as a stalled write would, but unseen by the node's health.
	leader.store.disk.writing.Lock()
	defer leader.store.disk.writing.Unlock()
	leader.raft.Barrier(0)
	testenv.Eventually(t, "it has stepped down", func() bool {
		return errors.Is(leader.StepDown(t.Context(), 0), ErrNotLeader) && !leader.stands().Leading
	})
	say(t, "meanwhile", without(nodes, leader)...)
}

func TestCloseGivesUpOnAStalledDisk(t *testing.T) {
	t.Parallel()
	n := found(t, 1)[0]
	resume := n.stall()
	if err := n.Close(); !errors.Is(err, errStalled) {
		t.Errorf("Close returned %v", err)
	}
	resume()
	testenv.Eventually(t, "the file is closed after all", func() bool { _, err := n.store.LastIndex(); return err != nil })
	testenv.Check(t, n.Cluster.config.Dir.Close())
	n.Cluster = nil
}

func TestLeaderIsElectedOnSlowDisks(t *testing.T) {
	const write = 400 * time.Millisecond
	for name, slow := range map[string]int{"one": 1, "all": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := found(t, 3)
			leader := settle(t, 3, nodes...)
			rest := without(nodes, leader)
			for _, n := range append(slices.Clone(rest), leader)[:slow] {
				n.disk.delay.Store(int64(write))
			}
			leader.stop()
			say(t, "elected", rest...)
			for _, n := range rest {
				testenv.Eventually(t, "a vote has time for two writes", func() bool { return n.raft.ReloadableConfig().ElectionTimeout > 2*write })
			}
			testenv.Eventually(t, "it warns", func() bool { return rest[0].Warning() == slowDiskAdvice && rest[0].logged.Count(slowDiskAdvice) > 0 })
		})
	}
}

func TestNodeWithoutAMajorityClaimsNoLeaderAndSaysWhy(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	nodes[1].stop()
	nodes[2].stop()
	const why = "needs 2 of the 3 voters, but n2 cannot be reached"
	testenv.Eventually(t, "it says why", func() bool {
		s := nodes[0].stands()
		return s.Leader == 0 && !s.Leading && strings.Contains(s.Leaderless, why) && nodes[0].logged.Count(why) > 0
	})
}
