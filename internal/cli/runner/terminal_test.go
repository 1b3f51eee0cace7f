//go:build unix

package runner_test

import (
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
	// asker reads a line from its terminal, and says it back.
	asker = "#!/bin/sh\necho pid $$\nread line </dev/tty && echo \"heard $line\"\n"
)

// startShell gives a terminal to a shell with job control, as a person has.
func (s *stage) startShell() *script {
	shell := s.startOnTerminal("PS1='prompt> ' HISTFILE= exec " + testenv.Program(s, "bash") + " --norc -i")
	shell.expect("prompt> ")
	return shell
}

func TestTheCommandReadsItsTerminalAndGivesItBack(t *testing.T) {
	s := newStage(t)
	s.write("asker", asker)
	for _, line := range []string{
		`lockd run a -- asker`,
		`lockd run a -- asker | cat`,
		`lockd run a -- lockd run b -- asker`,
		`lockd run a -- sh -c 'lockd run b -- asker; true'`,
	} {
		for _, start := range []string{"set +m", "set -m"} { // a script, and a job of its own
			p := s.startOnTerminal(start + "; " + line + "; asker")
			p.pid()
			p.press("one\ntwo\n")
			p.wantExit(0).expect(`(?s)heard one.*heard two`)
		}
	}
}

func TestAWaitOnATerminalNamesTheHolderAndEndsWithCtrlC(t *testing.T) {
	s := newStage(t)
	holder := s.hold("nightly\x1b[2J", "k")
	p := s.startOnTerminal(`exec lockd run k -- true`)
	p.expect(`waiting for "k", held by "nightly\\x1b\[2J" \(session ` + holder.ID())
	p.press(ctrlC)
	p.wantExit(130)
}

func TestCtrlCEndsTheCommandAndTheScriptAroundIt(t *testing.T) {
	s := newStage(t)
	for _, command := range []string{idle, "stty sane; " + idle} {
		p := s.startOnTerminal(`trap 'echo interrupted $?; exit' INT; lockd run k -- sh -c '` + command + `'; echo went on`)
		p.expect("ready")
		p.press(ctrlC)
		p.status()
		p.expect("interrupted 130")
		s.wantNoSessions()
	}
}

func TestCtrlCEndsALoopOfRuns(t *testing.T) {
	s := newStage(t)
	s.write("asker", asker)
	shell := s.startShell()
	shell.press("for i in 1 2; do lockd run k -- asker; touch went-on; done\n")
	shell.pid()
	shell.press(ctrlC)
	shell.expect(`(?s)pid \d.*prompt> `)
	shell.press("exit\n")
	shell.wantExit(130)
	s.wantNoSessions()
	if s.exists("went-on") {
		t.Error("the loop went on")
	}
}

func TestCtrlZSuspendsTheJobAndFgResumesIt(t *testing.T) {
	s := newStage(t)
	s.write("asker", asker)
	for _, line := range []string{`lockd run a -- asker`, `lockd run a -- lockd run b -- asker`} {
		shell := s.startShell()
		shell.press(line + "\n")
		shell.pid()
		shell.press(ctrlZ)
		shell.expect(`(?s)Stopped.*prompt> `)
		shell.press("fg; exit\nhello\n")
		shell.wantExit(0).expect("heard hello")
	}
}

func TestAJobThatWasSuspendedPastItsLeaseNeverGoesOn(t *testing.T) {
	s := newStage(t)
	shell := s.startShell()
	shell.press(`lockd run --ttl 3s k -- sh -c 'trap "touch ran" TERM CONT; echo pid $$; read line'` + "\n")
	shell.pid()
	shell.press(ctrlZ)
	shell.expect(`(?s)Stopped.*prompt> `)
	s.hold("successor", "k")
	shell.press("fg; exit\n")
	shell.wantExit(76)
	if s.exists("ran") {
		t.Error("the command ran under its successor's lock")
	}
}

func TestCtrlZWithNoShellToResumeItIsUndone(t *testing.T) {
	s := newStage(t)
	s.write("asker", asker)
	p := s.startOnTerminal(`exec lockd run k -- asker`)
	p.pid()
	p.press(ctrlZ + "hello\n")
	p.wantExit(0).expect("heard hello")
}
