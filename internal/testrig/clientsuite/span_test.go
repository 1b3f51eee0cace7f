package clientsuite

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

func TestAtLeastOutlastsDo(t *testing.T) {
	t.Parallel()
	key := newKey()
	job := func(ctx context.Context, s *client.Session) error { return errOf(s.TryLock(ctx, key)) }
	check(t, cluster.Client.Do(t.Context(), job, client.WithName("nightly"), client.WithAtLeast(time.Hour)))
	wantErr(t, cluster.Client.Do(t.Context(), job), client.ErrBusy)

	holder := must(cluster.Client.Locks(t.Context(), wire.LockQuery{Key: key}))(t).Locks[0].Holders[0]
	left := must(cluster.Client.Session(t.Context(), holder.Session))(t)
	if holder.LingersUntil != holder.Since.Add(left.AtLeast) || left.State != wire.Lingering || left.Name != "nightly" || !left.Durable || left.LeftBy == "" {
		t.Errorf("the key is held as %+v, by %+v", holder, left)
	}
	wantErr(t, errOf(cluster.Client.Join(t.Context(), left.ID)), client.ErrSessionGone)
}

func TestAtMostTellsTheWorkBeforeTheKeyMovesOn(t *testing.T) {
	t.Parallel()
	key := newKey()
	hung := sessionOn(t, 0, client.WithAtMost(2*time.Second))
	must(hung.Lock(t.Context(), key))(t)
	must(sessionOn(t, 1).Lock(t.Context(), key))(t)
	wantErr(t, hung.Err(), client.ErrSessionGone)
	if !strings.Contains(hung.Err().Error(), "at_most") {
		t.Errorf("the session ended with %q", hung.Err())
	}
}
