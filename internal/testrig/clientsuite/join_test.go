package clientsuite

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

// joinerKey, if it is set, makes the test binary a process that joins a session.
const joinerKey = "LOCKD_TEST_JOINER_KEY"

// runJoiner locks key. If that fails it lingers, so that its owner cannot learn
// of a deadlock from its exit.
func runJoiner(key string) {
	ctx := context.Background()
	c, err := client.New(client.Config{})
	if err == nil {
		err = holding(ctx, c, key, nothing, client.WithParent(os.Getenv("LOCKD_SESSION")))
	}
	if err != nil {
		time.Sleep(time.Minute)
	}
}

func TestTwoJoinersExcludeEachOther(t *testing.T) {
	ctx, key, owner := patient(t), newKey(), sessionOn(t, 0)
	fence := must(owner.Lock(ctx, key))(t)
	first := must(connect(t, cluster.URLs[1]).Join(ctx, owner.ID()))(t)
	second := must(connect(t, cluster.URLs[2]).Join(ctx, owner.ID()))(t)
	if borrowed := must(first.Lock(ctx, key))(t); borrowed != fence {
		t.Errorf("the fence went from %d to %d", fence, borrowed)
	}
	wantErr(t, errOf(second.TryLock(ctx, key)), client.ErrBusy)
	waiting := lockLater(ctx, second, key)
	check(t, first.Close(ctx))
	check(t, <-waiting)
	check(t, second.Close(ctx))
	wantState(t, key, "exclusive")
}

func TestAJoinerKeepsItsHoldWhenTheOwnerCloses(t *testing.T) {
	ctx, key, owner, stranger := patient(t), newKey(), sessionOn(t, 0), sessionOn(t, 2)
	must(owner.Lock(ctx, key))(t)
	joiner := must(connect(t, cluster.URLs[1]).Join(ctx, owner.ID()))(t)
	must(joiner.Lock(ctx, key))(t)
	check(t, owner.Close(ctx))
	wantErr(t, errOf(stranger.TryLock(ctx, key)), client.ErrBusy)
	check(t, joiner.Err())
	check(t, joiner.Close(ctx))
	must(stranger.Lock(ctx, key))(t)
	wantErr(t, errOf(cluster.Client.Join(ctx, owner.ID())), client.ErrSessionGone)
}

func TestASessionThatLosesThroughItsJoinerReruns(t *testing.T) {
	for name, lockForOwner := range map[string]func(ctx context.Context, owner, key string) error{
		"a process that lingers": func(ctx context.Context, owner, key string) error {
			cmd := exec.CommandContext(ctx, os.Args[0])
			cmd.Env = append(os.Environ(), joinerKey+"="+key, "LOCKD_SESSION="+owner, "LOCKD_ADDR="+cluster.URLs[1])
			return cmd.Run()
		},
		"a failure that is ignored": func(ctx context.Context, owner, key string) error {
			joiner := must(connect(t, cluster.URLs[1]).Join(t.Context(), owner))(t)
			_, _ = joiner.Lock(t.Context(), key)
			return joiner.Close(t.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, mine, theirs, rival, runs := patient(t), newKey(), newKey(), sessionOn(t, 2, client.WithPriority(1)), 0
			must(rival.Lock(ctx, theirs))(t)
			var finished <-chan error
			check(t, cluster.Client.Do(ctx, func(ctx context.Context, s *client.Session) error {
				must(s.Lock(ctx, mine))(t)
				if runs++; runs == 1 {
					finished = later(func() error {
						defer rival.Close(t.Context())
						return errOf(rival.Lock(t.Context(), mine))
					})
				}
				return lockForOwner(ctx, s.ID(), theirs)
			}))
			check(t, <-finished)
			wantRuns(t, fmt.Sprint(runs), "2")
		})
	}
}

func TestOnlyItsOwnerCanJoinASession(t *testing.T) {
	_, as := secured(t)
	owner := must(as("orders", 0).NewSession(t.Context()))(t)
	wantCode(t, errOf(as("billing", 1).Join(t.Context(), owner.ID())), wire.CodeForbidden)
	wantCode(t, errOf(as("orders", 1).Join(t.Context(), " ")), wire.CodeInvalid)
	must(as("orders", 1).Join(t.Context(), owner.ID()+"\n"))(t)
}
