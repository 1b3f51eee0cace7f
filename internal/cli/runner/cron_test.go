//go:build unix

package runner_test

import (
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/daemon/daemontest"
)

func TestThreeHostsRunAScheduledJobOnce(t *testing.T) {
	s := newStage(t)
	hosts := strings.Join(daemontest.URLs(daemontest.Start(t, 3)), " ")
	s.write("schedule", `#!/bin/sh
for host in `+hosts+`; do
	(lockd run --addr $host "$@" -- echo ran || echo "status $?") &
	sleep 0.3
done
wait
`)
	if got := s.start(`schedule --skip-if-busy --at-least 10m --at-most 1h nightly`).wantExit(0).text(); got != "ran\n" {
		t.Errorf("the three hosts printed %q", got)
	}
	node, _, _ := strings.Cut(hosts, " ")
	p := s.start(`export LOCKD_ADDR=` + node + `
		lockd locks nightly
		lockd run --wait 0 nightly -- true
		lockd abort $(lockd locks --json | grep -o '[0-9a-f]*-[0-9a-f]\{16\}')
		schedule --skip-if-busy --at-least 10m nightly`)
	p.wantExit(0).expect(`(?s)nightly +lingers until .*"nightly" is busy, lingering until .*\nran\n$`)
}

func TestTheNextScheduleRunsAgain(t *testing.T) {
	s := newStage(t)
	s.start(`lockd run --at-least 300ms k -- true && lockd run --wait 1m k -- true`).wantExit(0)
	s.wantNoSessions()
}

func TestAtMostStopsAJobThatHangs(t *testing.T) {
	s := newStage(t)
	s.start(`lockd run --at-most 5s k -- await never`).wantExit(76).expect(`--at-most`)
	s.awaitQueue("k", 0, 0)
	s.start(`lockd run --at-least 1h --at-most 1m k -- true`).wantExit(64).expect(`--at-most: 1m0s is less than`)
}
