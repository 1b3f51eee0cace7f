//go:build unix

package runner_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/proctest"
)

func TestStreamsAndArgumentsPassThrough(t *testing.T) {
	s := newStage(t)
	p := s.start(`echo in | lockd run k -- sh -c 'cat; echo "[$1][$2]"; echo three >&3; echo err >&2' sh 'a  b' --wait 3>&1 2>errors; cat errors`)
	if got := p.wantExit(0).text(); got != "in\n[a  b][--wait]\nthree\nerr\n" {
		t.Errorf("printed %q", got)
	}
	s.wantNoSessions()
	if litter, _ := filepath.Glob(filepath.Join(s.dir, "lockd-*")); len(litter) > 0 {
		t.Errorf("left %v", litter)
	}
}

func TestExitStatuses(t *testing.T) {
	s := newStage(t)
	s.hold("the-holder", "taken")
	s.write("bare", "exit 4\n")
	for _, c := range []struct {
		line   string
		status int
		says   string
	}{
		{`lockd run k -- sh -c 'exit 3'`, 3, `^$`},
		{`lockd run k -- sh -c 'kill -KILL $$'`, 137, `^$`},
		{`lockd run k -- ./bare`, 4, `^$`},
		{`lockd run taken -- no-such-command`, 127, `no-such-command: command not found`},
		{`lockd run taken -- ./no/such/file`, 127, `command not found`},
		{`touch plain; lockd run taken -- ./plain`, 126, `plain: permission denied`},
		{`lockd run --wait 0 k taken -- touch ran`, 75, `"taken" is busy, held by "the-holder"`},
		{`lockd run --wait 50MS taken -- touch ran`, 75, `--wait 50ms`},
		{`lockd run --addr 127.0.0.1:` + closedPort(t) + ` k -- touch ran`, 69, `--addr`},
	} {
		s.start(c.line).wantExit(c.status).expect(c.says)
	}
	if s.exists("ran") || len(s.lock("k").Holders) > 0 {
		t.Error("a run that failed ran its command, or kept a key")
	}
}

func TestTheCommandLearnsItsFenceAndSession(t *testing.T) {
	s := newStage(t)
	p := s.start(`lockd run --name job --priority -3 --ttl 1m --shared a b -- sh -c 'echo "$LOCKD_SESSION $LOCKD_FENCE."; await end'`)
	told := p.expect(`(.*)\.\n`)
	a, b := s.lock("a").Holders[0], s.lock("b").Holders[0]
	if want := fmt.Sprint(a.Session, " ", max(a.Fence, b.Fence)); told != want || a.Mode != wire.Shared {
		t.Errorf("the command was told %q, and the hold is %+v", told, a)
	}
	session, err := s.client.Session(t.Context(), a.Session)
	s.must(err)
	if session.Name != "job" || session.Priority != -3 || session.TTL.String() != "1m0s" {
		t.Errorf("the session is %+v", session)
	}
	s.write("end", "")
	p.wantExit(0)
}

// A release that left the key to its lease would keep the next command waiting for an hour.
func TestInstantCommandsHandTheKeyOnAtOnce(t *testing.T) {
	s := newStage(t)
	p := s.start(`for i in 1 2 3 4 5 6 7 8; do lockd run --ttl 1h k -- sh -c 'echo in; echo out' & done; wait`)
	if got := p.wantExit(0).text(); got != strings.Repeat("in\nout\n", 8) {
		t.Errorf("printed %q", got)
	}
}

func TestLimitAdmitsThatManyAtOnce(t *testing.T) {
	s := newStage(t)
	p := s.start(`for i in 1 2 3 4 5; do lockd run --limit 2 pool -- sh -c 'await end; echo done' & done; wait`)
	s.awaitQueue("pool", 2, 3)
	s.write("end", "")
	p.wantExit(0).expect(`^(done\n){5}$`)
}

func TestAFlagOutranksItsAlternativesVariable(t *testing.T) {
	s := newStage(t)
	s.start(`LOCKD_SHARED=true lockd run --limit 2 k -- lockd locks`).wantExit(0).expect(`k +held +permit`)
}

func TestAVariableCannotWeakenALock(t *testing.T) {
	s := newStage(t)
	s.hold("holder", "k")
	s.start(`export LOCKD_LIMIT=500; lockd run backup -- lockd locks --prefix backup`).wantExit(0).expect(`(?s)ignoring LOCKD_LIMIT.*backup.*exclusive`)
}

func TestSignalsEndAWait(t *testing.T) {
	s := newStage(t)
	s.hold("holder", "k")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		p := s.start(`exec lockd run --ttl 1h k -- touch ran`)
		s.awaitQueue("k", 1, 1)
		p.signal(signal)
		p.wantExit(128 + int(signal))
		if len(s.lock("k").Waiters) > 0 || s.exists("ran") {
			t.Errorf("after %v, the run still waits or has run", signal)
		}
	}
}

func TestSignalsReachTheWholeGroup(t *testing.T) {
	s := newStage(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1} {
		p := s.start(`exec lockd run --ttl 1h k -- sh -c 'sleep 600 & sh -c "` + idle + `"; true'`)
		p.expect("ready")
		p.signal(signal)
		p.wantExit(128 + int(signal))
		s.wantNoSessions()
	}
}

func TestReleaseWaitsForAGrandchildThatCleansUp(t *testing.T) {
	s := newStage(t)
	s.write("worker", "#!/bin/sh\ntrap 'echo cleaning; await end; touch clean; exit' TERM\n"+idle)
	p := s.start(`exec lockd run k -- sh -c 'worker; true'`)
	p.expect("ready")
	next := s.start(`lockd run k -- test -e clean`)
	s.awaitQueue("k", 1, 1)
	p.signal(syscall.SIGTERM)
	p.expect("cleaning")
	s.write("end", "")
	next.wantExit(0)
	p.wantExit(143)
}

func TestNohupStillIgnoresAHangup(t *testing.T) {
	s := newStage(t)
	p := s.start(`trap '' HUP; exec lockd run k -- sh -c 'echo ready; await end; kill -HUP $$; echo survived'`)
	p.expect("ready")
	p.signal(syscall.SIGHUP)
	s.write("end", "")
	p.wantExit(0).expect("survived")
}

func TestWhatACommandLeavesInTheBackgroundIsSpared(t *testing.T) {
	s := newStage(t)
	p := s.start(`lockd run k -- sh -c '(await end; echo spared) &'`)
	p.await(p.exited, "the run exits")
	s.write("end", "")
	p.wantExit(0).expect("spared")
}

// BenchmarkRunTrue times the whole of `lockd run k -- true` on three nodes.
func BenchmarkRunTrue(b *testing.B) {
	url, binary := daemontest.Start(b, 3)[0].URL(), proctest.Binary(b)
	for b.Loop() {
		if out, err := exec.Command(binary, "run", "--addr", url, "k", "--", "true").CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, out)
		}
	}
}
