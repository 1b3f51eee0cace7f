package clientsuite

import (
	"context"
	"fmt"
	"testing"

	"github.com/lockd/lockd/client"
)

// use makes some calls with ctx, after enough of which the session watches it.
func use(t *testing.T, ctx context.Context, s *client.Session, calls int) {
	for range calls {
		check(t, s.Unlock(ctx, newKey()))
	}
}

func TestAContextEndsAWaitHoweverOftenItWasUsedBefore(t *testing.T) {
	for uses := range 7 {
		t.Run(fmt.Sprint(uses), func(t *testing.T) {
			key, waiter := newKey(), sessionOn(t, 1)
			must(sessionOn(t, 0).Lock(t.Context(), key))(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			use(t, ctx, waiter, uses)
			waited := lockLater(ctx, waiter, key)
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
	key, holder, waiter := newKey(), sessionOn(t, 0), sessionOn(t, 1)
	must(holder.Lock(t.Context(), key))(t)
	earlier, cancel := context.WithCancel(t.Context())
	use(t, earlier, waiter, 7)
	waited := lockLater(context.WithoutCancel(earlier), waiter, key)
	awaitState(t, key, "exclusive | exclusive")
	cancel()
	use(t, t.Context(), waiter, 3)
	check(t, holder.Unlock(t.Context(), key))
	check(t, <-waited)
}
