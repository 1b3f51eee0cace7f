package runner_test

import (
	"errors"
	"os"
	"testing"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// scrubbed is the start of a command line for a run that is told only where the cluster is.
func (s *stage) scrubbed(variables string) string {
	return `env -i PATH="$PATH" ` + variables + ` lockd run --addr ` + s.url
}

func TestAnInnerRunWithoutItsEnvironmentFindsTheOuterRun(t *testing.T) {
	s := newStage(t)
	s.start(`lockd run k -- ` + s.scrubbed("") + ` k -- lockd locks`).wantExit(0).expect(`^KEY.*\nk +held.*\nk +borrowed.*\n$`)
	s.wantNoSessions()
}

func TestAnInnerRunOfAnotherUserFindsTheOuterRun(t *testing.T) {
	if os.Getuid() != 0 {
		testenv.Need(t, errors.New("only root can change its user"))
	}
	setpriv := testenv.Program(t, "setpriv")
	s := newStage(t)
	// The other user cannot enter the binary's directory, but can execute an open file.
	s.start(`lockd run k -- ` + setpriv + ` --reuid 65534 --regid 65534 --clear-groups --reset-env /proc/self/fd/9 run --addr ` + s.url +
		` k -- id -u 9<` + proctest.Binary(t)).wantExit(0).expect("^65534\n$")
}

func TestAnInnerRunThatCannotJoinSaysWhy(t *testing.T) {
	const ours, theirs = "a-secret-that-is-long-enough", "another-secret-that-is-long"
	s := newStage(t, func(cfg *daemon.Config) {
		cfg.Tokens = []api.Token{{Name: "ci", Role: api.Client, Secret: ours}, {Name: "other", Role: api.Client, Secret: theirs}}
	})
	outer := `lockd run --token ` + ours + ` k -- `
	s.start(outer + s.scrubbed("") + ` k -- true`).wantExit(77).expect("needs a token")
	s.start(outer + s.scrubbed("LOCKD_TOKEN="+theirs) + ` k -- true`).wantExit(77).expect(`enclosing run.* holds "k".*named "ci"`)
	s.start(outer + s.scrubbed("LOCKD_TOKEN="+theirs) + ` elsewhere -- true`).wantExit(0).expect("^$")
}

func TestARunThatOptsOutWaitsForTheOuterRunAndSaysSo(t *testing.T) {
	s := newStage(t)
	for _, optOut := range []string{"LOCKD_SESSION=", "env -u LOCKD_SESSION"} {
		p := s.start(`rm -f end; lockd run --name outer k -- sh -c '` + optOut + ` lockd run k -- echo inner & await end; echo outer'`)
		p.expect(`waiting for "k", held by "outer"`)
		s.write("end", "")
		p.wantExit(0).expect("outer\ninner\n$")
	}
}

func TestARunOnAnotherClusterIsSkipped(t *testing.T) {
	s := newStage(t)
	other := daemontest.Start(t, 1)[0].URL()
	s.start(`lockd run k -- lockd run --addr ` + other + ` k -- sh -c 'lockd locks; lockd run --addr ` + s.url + ` k -- lockd locks'`).
		wantExit(0).expect(`^KEY.*\nk +held.*\nKEY.*\nk +held.*\nk +borrowed.*\n$`)
}
