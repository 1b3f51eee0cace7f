//go:build unix

package runner_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestScriptsInOppositeOrderLoseOneVictim(t *testing.T) {
	s := newStage(t)
	alice := s.start(`lockd run --name alice --priority 1 a -- sh -c 'await go; lockd run b -- echo finished'`)
	bob := s.start(`lockd run --name bob b -- sh -c 'await go; lockd run a -- echo finished'`)
	s.awaitQueue("a", 1, 0)
	s.awaitQueue("b", 1, 0)
	s.write("go", "")
	alice.wantExit(0).expect("^finished\n$")
	bob.wantExit(75).expect(`(?s)Deadlock \d+.*bob +\S+ +\(its child\).* a +exclusive +\S+ +alice\n.*alice +\S+ +\(its child\).* b +exclusive +\S+ +bob\n`)
	s.wantNoSessions()
}

func TestAVictimThatCarriesOnIsStoppedWithinItsLastLease(t *testing.T) {
	s := newStage(t)
	bob := s.start(`lockd run --ttl 5s b -- sh -c 'await go; lockd run a -- true; echo undoing; sleep 600'`)
	s.awaitQueue("b", 1, 0)
	alice := s.start(`lockd run --priority 1 a -- sh -c 'touch go; lockd run b -- true'`)
	bob.wantExit(75).expect("undoing")
	alice.wantExit(0)
}

func TestAnInnerRunGivesBackOnlyWhatItTook(t *testing.T) {
	s := newStage(t)
	s.start(`lockd run a -- sh -c 'lockd run a b -- lockd run --shared a b c -- true && lockd locks'`).
		wantExit(0).expect(`^KEY.*\na +held +exclusive.*\n$`)
	s.start(`lockd run --shared a -- sh -c 'lockd run a -- lockd locks && lockd locks'`).
		wantExit(0).expect(`^KEY.*\na +held +shared.*\na +borrowed +exclusive.*\nKEY.*\na +held +shared.*\n$`)
	s.start(`lockd run --limit 1 p -- sh -c 'lockd run --limit 1 p -- true && lockd locks'`).
		wantExit(0).expect(`p +held +permit`)
}

func TestParallelInnerRunsExcludeEachOther(t *testing.T) {
	s := newStage(t)
	s.write("critical", "#!/bin/sh\necho in; sleep 0.05; echo out\n")
	for _, inner := range []string{"lockd run k", "lockd run outer", "lockd run item$i -- lockd run outer"} {
		p := s.start(`lockd run outer -- sh -c 'for i in 1 2 3 4; do ` + inner + ` -- critical & done; wait'`)
		if got := p.wantExit(0).text(); got != strings.Repeat("in\nout\n", 4) {
			t.Errorf("%s printed %q", inner, got)
		}
	}
	s.wantNoSessions()
}

func TestParallelInnerRunsOnOtherKeysRunTogether(t *testing.T) {
	s := newStage(t)
	s.start(`lockd run outer -- sh -c '
		lockd run a -- sh -c "touch a; await b; await c" &
		lockd run b -- sh -c "touch b; await a; await c" &
		lockd run c -- sh -c "touch c; await a; await b" &
		wait'`).wantExit(0).expect("^$")
}

func TestADeadlockThroughAParallelInnerRunIsFound(t *testing.T) {
	for _, second := range []string{"lockd run b", "lockd run y -- lockd run b"} {
		t.Run(second, func(t *testing.T) {
			s := newStage(t)
			alice := s.start(`lockd run --priority 1 b -- sh -c 'await go; lockd run a -- true'`)
			s.awaitQueue("b", 1, 0)
			bob := s.start(`lockd run a -- sh -c 'lockd run x -- sh -c "touch joined; await go" & await joined; ` + second + ` -- true'`)
			s.awaitQueue("b", 1, 1)
			s.write("go", "")
			bob.wantExit(75)
			alice.wantExit(0)
			s.wantNoSessions()
		})
	}
}

func TestAnInnerRunKeepsItsLocksWhenTheOuterRunEnds(t *testing.T) {
	s := newStage(t)
	p := s.start(`lockd run a -- sh -c 'lockd run a b -- sh -c "touch held; await end; lockd locks" & await held'; echo outer ended`)
	p.expect("outer ended")
	s.start(`lockd run --wait 0 a -- true`).wantExit(75)
	s.write("end", "")
	p.wantExit(0).expect(`\na +held.*\nb +held.*\n$`)
	s.wantNoSessions()
}

func TestAnInnerRunHasItsParentsLeaseUnlessItGivesOne(t *testing.T) {
	s := newStage(t)
	s.write("show", "#!/bin/sh\nlockd sessions $LOCKD_SESSION\n")
	s.start(`lockd run --ttl 50s --durable a -- sh -c 'lockd run b -- show; lockd run --ttl 40s b -- show'`).
		wantExit(0).expect(`(?s)Parent:.*TTL: +50s\nDurable: +true.*TTL: +40s`)
}

func TestTheMiddleRunIsTheVictimIfItsKeyIsEnough(t *testing.T) {
	s := newStage(t)
	alice := s.start(`lockd run --priority 1 a -- sh -c 'await go; lockd run b -- true'`)
	s.awaitQueue("a", 1, 0)
	bob := s.start(`lockd run x -- sh -c 'lockd run b -- sh -c "touch go; lockd run a -- true"; echo middle $?; lockd run b -- echo again'`)
	bob.wantExit(0).expect("middle 75\nagain\n$")
	alice.wantExit(0)
}

func TestADeadlockThroughAnInnerRunAndARowIsFound(t *testing.T) {
	s := newStage(t)
	transfer := s.hold("transfer", "account")
	refund := s.start(`lockd run refunds -- sh -c 'echo "$LOCKD_SESSION."; lockd run account -- true'`)
	row := wire.SourceWait{ID: "1", Waiter: transfer.ID(), Blocker: refund.expect(`(.*)\.\n`), Resource: "row"}
	testenv.Eventually(t, "the refund loses", func() bool {
		_, err := s.client.Report(t.Context(), "db", wire.SourceReport{Waits: []wire.SourceWait{row}})
		s.must(err)
		return strings.Contains(refund.text(), "Deadlock")
	})
	refund.wantExit(75)
}

func TestARunThatOutlivesItsOuterRunLocksAlone(t *testing.T) {
	s := newStage(t)
	s.start(`lockd run a -- sh -c '(await end; lockd run b -- lockd locks) &'; touch end`).wantExit(0).expect(`^KEY.*\nb +held.*\n$`)
}

func TestARunJoinsASessionThatItIsGiven(t *testing.T) {
	s := newStage(t)
	owner := s.hold("owner", "a")
	line := `LOCKD_SESSION=` + owner.ID() + ` lockd run a b -- lockd locks b`
	s.start(line).wantExit(0).expect(`(?s)because LOCKD_SESSION names it.*b +held`)
	if len(s.lock("a").Holders) != 1 || len(s.lock("b").Holders) != 0 {
		t.Error("the run should have released b, and only b")
	}
	s.must(owner.Close(t.Context()))
	s.start(line).wantExit(76).expect("LOCKD_SESSION")
}

func TestTheAddressAndTokenReachInnerRuns(t *testing.T) {
	const secret = "a-secret-that-is-long-enough"
	s := newStage(t, func(cfg *daemon.Config) {
		cfg.Tokens = slices.Concat(cfg.Tokens, []api.Token{{Name: "ci", Role: api.Client, Secret: secret}})
	})
	s.write("token", secret+"\r\n")
	for _, flag := range []string{"--token " + secret, "--token-file token"} {
		s.start(`LOCKD_ADDR= LOCKD_TOKEN=wrong lockd run --addr ` + s.url + ` ` + flag + ` a -- sh -c 'cd / && lockd run b -- true'`).wantExit(0)
	}
	s.start(`lockd run a -- true`).wantExit(77).expect("LOCKD_TOKEN")
}
