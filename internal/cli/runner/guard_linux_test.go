package runner_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// escapes is a script whose children leave its process group in each usual way.
// Each writes its pid to a file, and ends only by KILL or with the test's directory.
const escapes = `#!/bin/sh
timeout 600 worker timeout &
setsid worker setsid &
(setsid sh -c 'worker double-fork &' &)
setsid bash -c 'set -m; worker job-control & wait' &
for name in timeout setsid double-fork job-control; do await $name.pid; done
echo guard $PPID
worker group
`

const worker = `#!/bin/sh
trap '' TERM HUP INT
echo $$ >$1.new && mv $1.new $1.pid
while [ -e worker ]; do sleep 0.2; done
`

// escapees is a running escapes script.
type escapees struct {
	*stage
	guard   int
	workers map[string]int
}

func (s *stage) writeEscapes() {
	s.write("escapes", escapes)
	s.write("worker", worker)
}

func (s *stage) awaitEscapes(p *script) escapees {
	e := escapees{stage: s, workers: map[string]int{}}
	e.guard, _ = strconv.Atoi(p.expect(`guard (\d+)\s`))
	for _, name := range []string{"timeout", "setsid", "double-fork", "job-control", "group"} {
		testenv.Eventually(s, name+" has started", func() bool { return s.exists(name + ".pid") })
		text, err := os.ReadFile(filepath.Join(s.dir, name+".pid"))
		s.must(err)
		e.workers[name], _ = strconv.Atoi(strings.TrimSpace(string(text)))
	}
	return e
}

func (e escapees) wantDeadBeforeTheNextHold() {
	e.Helper()
	e.hold("successor", "k")
	for name, pid := range e.workers {
		if alive(pid) {
			e.Errorf("the %s worker runs on under its successor's lock", name)
		}
	}
}

func TestNoDescendantOutlivesTheHold(t *testing.T) {
	type test struct {
		run, guard syscall.Signal // 0 sends nothing
		status     int
	}
	together(t, map[string]test{
		"of a run that gets STOP":     {run: syscall.SIGSTOP, status: 76},
		"of a run that gets KILL":     {run: syscall.SIGKILL, status: -1},
		"of a run whose guard dies":   {guard: syscall.SIGKILL, status: 76},
		"where the guard gets a TERM": {guard: syscall.SIGTERM, run: syscall.SIGKILL, status: -1},
	}, func(s *stage, c test) {
		s.writeEscapes()
		p := s.start(`exec lockd run --ttl ` + roomyTTL.String() + ` k -- escapes`)
		e := s.awaitEscapes(p)
		s.must(syscall.Kill(e.guard, c.guard))
		p.signal(c.run)
		e.wantDeadBeforeTheNextHold()
		p.signal(syscall.SIGCONT)
		p.wantExit(c.status)
	})
}

func TestNoDescendantOutlivesTheLeaseAfterCtrlZ(t *testing.T) {
	s := newStage(t)
	s.writeEscapes()
	shell := s.startShell()
	shell.press("lockd run --ttl " + roomyTTL.String() + " k -- escapes\n")
	e := s.awaitEscapes(shell)
	shell.press(ctrlZ)
	shell.expect(`(?s)Stopped.*prompt> `)
	e.wantDeadBeforeTheNextHold()
	shell.press("fg; exit\n")
	shell.wantExit(76).expect("lock lost")
}

func TestTheKernelKillsTheCommandIfTheRunAndItsGuardBothDie(t *testing.T) {
	s := newStage(t)
	s.writeEscapes()
	p := s.start(`exec lockd run --ttl 4s k -- escapes`)
	e := s.awaitEscapes(p)
	// Each worker has a group, and so has the bash that started one of them.
	testenv.Eventually(t, "the guard has found every group", func() bool { return killSwitches(e.guard) == len(e.workers)+1 })
	p.signal(syscall.SIGSTOP) // so that it cannot stand in for the guard
	s.must(syscall.Kill(e.guard, syscall.SIGKILL))
	p.signal(syscall.SIGKILL)
	e.wantDeadBeforeTheNextHold()
}

// killSwitches counts a guard's switches. Each is a pipe with both ends set to signal.
func killSwitches(guard int) int {
	ends := 0
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", guard))
	for _, file := range files {
		var position, flags int
		info, _ := os.ReadFile(file)
		_, _ = fmt.Sscanf(string(info), "pos: %d\nflags: %o", &position, &flags)
		if flags&syscall.O_ASYNC != 0 {
			ends++
		}
	}
	return ends / 2
}

func TestAChildThatKeepsForkingIsCaught(t *testing.T) {
	s := newStage(t)
	// Each generation starts the next in a new session, and exits.
	s.write("hop", "#!/bin/sh\n[ $1 = 20 ] && echo hopping\n[ -e next ] && echo overlap && exit\n[ -e hop ] && setsid hop $(($1 + 1)) &\n")
	p := s.start(`exec lockd run --ttl 4s k -- sh -c 'hop 0; sleep 600'`)
	p.expect("hopping")
	p.signal(syscall.SIGKILL)
	s.hold("successor", "k")
	s.write("next", "")
	p.status()
	if strings.Contains(p.text(), "overlap") {
		t.Error("a descendant ran under its successor's lock")
	}
}

func TestAStoppedGuardIsWoken(t *testing.T) {
	newStage(t).start(`lockd run k -- sh -c 'kill -STOP $PPID; exit 3'`).wantExit(3)
}

func TestAShortStopCostsNothing(t *testing.T) {
	s := newStage(t)
	p := s.start(`exec lockd run k -- sh -c 'echo ready; await go; timeout 60 touch done'`)
	p.expect("ready")
	p.signal(syscall.SIGSTOP)
	s.write("go", "")
	testenv.Eventually(t, "the command has gone on", func() bool { return s.exists("done") })
	p.signal(syscall.SIGCONT)
	p.wantExit(0)
}

func TestADaemonThatACommandLeavesIsSpared(t *testing.T) {
	s := newStage(t)
	p := s.start(`lockd run k -- sh -c 'setsid sh -c "await end; echo spared" & sleep 1'`)
	p.await(p.exited, "the run exits")
	s.write("end", "")
	p.wantExit(0).expect("spared")
}

func TestTheCommandInheritsNothingOfTheGuard(t *testing.T) {
	s := newStage(t)
	const show = `sh -c 'ls /proc/$$/fd; grep SigIgn /proc/$$/status; printf %s "$ODD" "$0" | od -c' "$ODD"`
	const odd = `export ODD="$(printf 'a\377')"; `
	alone, guarded := s.start(odd+show).wantExit(0).text(), s.start(odd+`lockd run k -- `+show).wantExit(0).text()
	if alone != guarded {
		t.Errorf("alone it has\n%sand under a run\n%s", alone, guarded)
	}
}
