package clientsuite

import (
	"context"
	"fmt"
	"testing"

	"github.com/lockd/lockd/client"
)

// user is a session with keys to spare, which it can release even during a wait.
type user struct {
	*client.Session
	spare []string
}

func newUser(t *testing.T) *user {
	u := &user{Session: sessionOn(t, 1)}
	for range 14 {
		u.spare = append(u.spare, newKey())
	}
	must(u.LockAll(context.WithoutCancel(t.Context()), u.spare...))(t)
	return u
}

// use makes some calls with ctx, after enough of which the session watches it.
func use(t *testing.T, ctx context.Context, u *user, calls int) {
	for _, key := range u.spare[:calls] {
		check(t, u.Unlock(ctx, key))
	}
	u.spare = u.spare[calls:]
}

func TestAContextEndsAWaitHoweverOftenItWasUsedBefore(t *testing.T) {
	for uses := range 7 {
		t.Run(fmt.Sprint(uses), func(t *testing.T) {
			key, waiter := newKey(), newUser(t)
			must(sessionOn(t, 0).Lock(t.Context(), key))(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			use(t, ctx, waiter, uses)
			waited := lockLater(ctx, waiter.Session, key)
			awaitState(t, key, "exclusive | exclusive")
			use(t, t.Context(), waiter, 7) // another context must not take its place
			cancel()
			wantErr(t, <-waited, context.Canceled)
			awaitState(t, key, "exclusive")
			wantErr(t, errOf(waiter.Lock(ctx, key)), context.Canceled)
		})
	}
}

func TestAContextDoesNotEndAWaitThatBroughtAnother(t *testing.T) {
	key, holder, waiter := newKey(), sessionOn(t, 0), newUser(t)
	must(holder.Lock(t.Context(), key))(t)
	earlier, cancel := context.WithCancel(t.Context())
	use(t, earlier, waiter, 7)
	waited := lockLater(context.WithoutCancel(earlier), waiter.Session, key)
	awaitState(t, key, "exclusive | exclusive")
	cancel()
	use(t, t.Context(), waiter, 3)
	check(t, holder.Unlock(t.Context(), key))
	check(t, <-waited)
}
