//go:build unix && !linux

package guard

import (
	"iter"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const uptimeClock = unix.CLOCK_MONOTONIC

func executable() (string, error) { return os.Executable() }

// Enclosing finds no guard among this process's ancestors, since that takes /proc.
func Enclosing() []string { return nil }

func tagOf(int) (tag string, isGuard bool) { return "", false }

func readsTerminal(int) bool { return false }

// Only Linux lets a process keep track of descendants that leave the command's
// group.

func adoptOrphans() bool { return false }

func descendants(int) iter.Seq[member] { return func(func(member) bool) {} }

// setKillSwitch starts a shell that kills a process group when this process dies.
// The shell is left to init at once, so that it does not count as our child.
func setKillSwitch(group int) (remove func(), err error) {
	const script = `exec 3<&0; { read removed <&3 || kill -s KILL -- "-$0"; } &`
	input, pipe, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	cmd := exec.Command(shell, "-c", script, strconv.Itoa(group))
	cmd.Stdin, cmd.SysProcAttr = input, &syscall.SysProcAttr{Setpgid: true}
	remove = func() {
		_, _ = pipe.WriteString("\n")
		pipe.Close()
	}
	if err := cmd.Run(); err != nil {
		remove()
		return nil, err
	}
	return remove, nil
}
