package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

const startTimeout = 2 * time.Minute

// find returns the program that the user gave, or else the first candidate that
// is installed.
func find(given string, candidates ...string) (string, error) {
	if given != "" {
		return exec.LookPath(given)
	}
	return testenv.Find(candidates...)
}

var versionPattern = regexp.MustCompile(`\d+\.\d+(\.\d+)?`)

// versionOf returns the first version number that a command prints.
func versionOf(program string, args ...string) string {
	out, _ := exec.Command(program, args...).Output() // a failure shows as no version
	return string(versionPattern.Find(out))
}

// freePorts returns distinct loopback ports that were free a moment ago.
func freePorts(n int) []string {
	ports := make([]string, n)
	for i := range ports {
		_, ports[i], _ = strings.Cut(testenv.FreeAddr(), ":")
	}
	return ports
}

// spawn starts a server, which is sent stop when the site is closed.
func (s *site) spawn(cmd *exec.Cmd, stop os.Signal) error {
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, proctest.DieWithParent())
	if err := cmd.Start(); err != nil {
		return err
	}
	s.pids = append(s.pids, cmd.Process.Pid)
	s.onClose(func() {
		if cmd.Process.Signal(stop) != nil {
			_ = cmd.Process.Kill()
		}
		_ = cmd.Wait() // it was told to die
	})
	return nil
}

func (s *site) logPath() string { return filepath.Join(s.dir, "servers.log") }

// await waits until ready succeeds, and else fails with the end of the servers' log.
func (s *site) await(ctx context.Context, ready func(context.Context) error) error {
	for limit := time.Now().Add(startTimeout); ; time.Sleep(50 * time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		if time.Now().After(limit) {
			log, _ := os.ReadFile(s.logPath())
			return fmt.Errorf("not ready after %v: %w\n%s", startTimeout, err, log[max(0, len(log)-2000):])
		}
	}
}
