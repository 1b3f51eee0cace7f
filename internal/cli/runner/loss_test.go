//go:build unix

package runner_test

import (
	"errors"
	"runtime"
	"syscall"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// stubborn prints its pid, and ends only by KILL.
const stubborn = "#!/bin/sh\ntrap 'echo got TERM' TERM\necho pid $$\nwhile :; do sleep 0.05; done\n"

// The shell dies of the TERM, and leaves a child that does not.
func TestACutOffHolderIsDeadBeforeItsSuccessorStarts(t *testing.T) {
	s := newStage(t)
	s.write("stubborn", stubborn)
	link := s.newLink()
	p := s.start(`lockd run --addr ` + link.addr + ` --ttl ` + roomyTTL.String() + ` k -- sh -c 'stubborn; true'`)
	grandchild := p.pid()
	link.cut.Store(true)
	s.hold("successor", "k")
	if alive(grandchild) {
		t.Error("the grandchild runs on under its successor's lock")
	}
	p.wantExit(76).expect("lock lost")
	p.expect("got TERM")
}

func TestALongCommandKeepsItsLease(t *testing.T) {
	s := newStage(t)
	s.start(`lockd run --ttl 5s k -- sh -c 'sleep 6; lockd locks'`).wantExit(0).expect(`k +held`)
}

func TestAnAbortStopsTheCommandWhateverTheLease(t *testing.T) {
	s := newStage(t)
	s.write("stubborn", stubborn)
	s.start(`lockd run --ttl 1h k -- sh -c 'lockd abort $LOCKD_SESSION --reason deploy; sleep 600'`).wantExit(76).expect("lock lost.*deploy")
	s.start(`lockd run --ttl 1h k -- sh -c 'stubborn & lockd abort $LOCKD_SESSION --force; wait'`).wantExit(76)
	s.wantNoSessions()
}

func TestALossJustBeforeTheEndIsNoSuccess(t *testing.T) {
	s := newStage(t)
	s.start(`lockd run --ttl 1h k -- sh -c 'lockd abort $LOCKD_SESSION --force'`).wantExit(76).expect("lock lost")
}

func TestAnAbortEndsAWait(t *testing.T) {
	s := newStage(t)
	s.hold("holder", "k")
	p := s.start(`lockd run k -- true`)
	s.awaitQueue("k", 1, 1)
	s.must(s.client.Abort(t.Context(), s.lock("k").Waiters[0].Session, "not today", false))
	p.wantExit(75).expect("not today")
}

func TestALossReachesDescendantsThatLeftTheGroup(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Need(t, errors.New("only Linux keeps track of them"))
	}
	s := newStage(t)
	s.write("stubborn", stubborn)
	p := s.start(`lockd run --ttl 1h k -- sh -c '(` + testenv.Program(t, "setsid") + ` stubborn &); sleep 600'`)
	p.pid()
	s.must(s.client.Abort(t.Context(), s.lock("k").Holders[0].Session, "", true))
	p.wantExit(76)
}

func TestKillingTheRunKillsItsCommands(t *testing.T) {
	s := newStage(t)
	s.write("stubborn", stubborn)
	p := s.start(`exec lockd run --ttl 1h outer -- lockd run inner -- sh -c 'stubborn; true'`)
	p.pid()
	p.signal(syscall.SIGKILL)
	p.status()
	s.awaitQueue("outer", 1, 0) // still held: only the lease ends it
}

func TestAWaitOutlivesItsSession(t *testing.T) {
	s := newStage(t)
	holder := s.hold("holder", "k")
	link := s.newLink()
	p := s.start(`lockd run --addr ` + link.addr + ` --ttl 3s k -- echo ran`)
	s.awaitQueue("k", 1, 1)
	first := s.lock("k").Waiters[0].Session
	link.cut.Store(true)
	testenv.Eventually(t, "the waiter's session expires", func() bool {
		_, err := s.client.Session(t.Context(), first)
		return err != nil
	})
	link.cut.Store(false)
	s.must(holder.Close(t.Context()))
	p.wantExit(0).expect("ran")
}
