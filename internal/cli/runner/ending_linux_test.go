package runner_test

import (
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// tool prints each signal that it gets, and stops only once the file "end" exists.
// env gives it back the INT that a shell's background job ignores.
const tool = `#!/usr/bin/env -S --default-signal=INT sh
for s in INT TERM HUP; do trap "echo got $s" $s; done
echo pid $$
until [ -e end ]; do sleep 0.1 & wait $!; done
touch clean
`

// waiting is what a run says once it has waited for a while.
const waiting = "keeping the locks until"

// wantOneSignal lets the tool finish. It must have had only that signal, and the lock.
func (s *stage) wantOneSignal(p *script, name string) {
	s.Helper()
	p.expect(waiting)
	s.awaitQueue("k", 1, 0)
	s.write("end", "")
	s.hold("successor", "k")
	if got := regexp.MustCompile(`got \w+`).FindAllString(p.text(), -1); !s.exists("clean") || strings.Join(got, ", ") != "got "+name {
		s.Errorf("the tool %v, and had finished: %v", got, s.exists("clean"))
	}
}

// together runs cases that mostly wait, more at once than go test would.
func together[T any](t *testing.T, cases map[string]T, run func(s *stage, c T)) {
	t.Parallel()
	done := make(chan bool)
	for name, c := range cases {
		go func() { done <- t.Run(name, func(t *testing.T) { run(openStage(t), c) }) }()
	}
	for range cases {
		<-done
	}
}

func TestOneSignalReachesAToolOnceAndTheLockWaitsForIt(t *testing.T) {
	type test struct {
		command string
		signal  syscall.Signal
		got     string
	}
	together(t, map[string]test{
		"INT":                     {`sh -c 'tool & wait'`, syscall.SIGINT, "INT"},
		"HUP":                     {`sh -c 'tool; true'`, syscall.SIGHUP, "HUP"},
		"through an inner run":    {`sh -c 'lockd run inner -- tool; true'`, syscall.SIGTERM, "TERM"},
		"in a session of its own": {`sh -c 'setsid tool & wait'`, syscall.SIGINT, "TERM"},
		"before its helper ends":  {`sh -c '(trap "touch end" TERM; await end) & tool & wait'`, syscall.SIGINT, "INT"},
	}, func(s *stage, c test) {
		s.write("tool", tool)
		p := s.start(`exec lockd run k -- ` + c.command)
		p.pid()
		p.signal(c.signal)
		s.wantOneSignal(p, c.got)
		p.wantExit(128 + int(c.signal))
	})
}

func TestOneCtrlCReachesAToolOnceAndTheLockWaitsForIt(t *testing.T) {
	together(t, map[string]string{
		"under a wrapper that dies":  `lockd run k -- sh -c 'tool & wait'`,
		"under a wrapper that exits": `lockd run k -- sh -c 'trap "exit 0" INT; tool & wait'`,
		"in a pipe":                  `lockd run k -- sh -c 'tool >&2 & wait' | cat`,
		"in an inner run":            `lockd run outer -- lockd run k -- sh -c 'tool & wait'`,
	}, func(s *stage, line string) {
		s.write("tool", tool)
		shell := s.startShell()
		shell.press(line + "\n")
		shell.pid()
		if strings.Contains(line, "exit 0") { // only the witness can tell
			testenv.Eventually(s, "the witness is there", func() bool {
				return s.start("pgrep -x -g $(ps -o pgid= -p "+shell.expect(`pid (\d+)`)+") cat").status() == 0
			})
		}
		shell.press(ctrlC)
		s.wantOneSignal(shell, "INT")
	})
}

func TestACleanStopMayOutlastTheLeaseButNotItsLoss(t *testing.T) {
	s := newStage(t)
	s.write("tool", tool)
	link := s.newLink()
	p := s.start(`exec lockd run --addr ` + link.addr + ` --ttl ` + roomyTTL.String() + ` k -- sh -c 'tool & wait'`)
	pid := p.pid()
	p.signal(syscall.SIGINT)
	time.Sleep(roomyTTL + time.Second)
	if !alive(pid) || len(s.lock("k").Holders) == 0 {
		t.Fatal("the clean stop was cut short")
	}
	link.cut.Store(true)
	s.hold("successor", "k")
	if alive(pid) {
		t.Error("the tool runs on under its successor's lock")
	}
	p.wantExit(76)
}

func TestAnAbortKillsWhatIgnoresTheSignal(t *testing.T) {
	s := newStage(t)
	s.writeEscapes()
	p := s.start(`exec lockd run --ttl ` + roomyTTL.String() + ` k -- sh -c 'escapes; true'`)
	e := s.awaitEscapes(p)
	p.signal(syscall.SIGTERM)
	s.start(p.expect(waiting + `.*: (lockd abort \S+)\n`)).wantExit(0)
	e.wantDeadBeforeTheNextHold()
	p.wantExit(76)
}

func TestAnOrphanedJobIsRefusedTheTerminalAndEnds(t *testing.T) {
	const reader = `sh -c 'await orphaned; cat /dev/tty; echo status $?'`
	together(t, map[string]string{
		"in a subshell's group": `(lockd run k -- ` + reader + ` &)`,
		"in a group of its own": `bash -c 'set -m; lockd run k -- "$@" &' - ` + reader,
		"in an inner run":       `(lockd run k -- lockd run inner -- ` + reader + ` &)`,
		"after it has stopped":  `touch orphaned; (lockd run k -- ` + reader + `; true) & until jobs | grep Stopped; do sleep 0.05; done; kill -KILL $!`,
	}, func(s *stage, line string) {
		shell := s.startShell()
		shell.press(line + "\ntouch orphaned\n")
		shell.expect(`(?s)Input/output error.*status 1`)
		s.hold("successor", "k")
	})
}

func TestABackgroundJobStillIgnoresINTAndQUIT(t *testing.T) {
	s := newStage(t)
	const show = `grep SigIgn /proc/self/status & wait`
	if alone, guarded := s.start(show).wantExit(0).text(), s.start(`lockd run k -- `+show).wantExit(0).text(); alone != guarded {
		t.Errorf("alone it has %sand under a run %s", alone, guarded)
	}
	holder := s.hold("holder", "k")
	p := s.start(`lockd run k -- echo ran & await waits; kill -INT $!; kill -QUIT $!; echo sent; wait $!`)
	s.awaitQueue("k", 1, 1)
	s.write("waits", "")
	p.expect("sent")
	s.must(holder.Close(t.Context()))
	p.wantExit(0).expect("ran")
}
