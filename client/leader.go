package client

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/sleep"
)

// observeEvery is how often Observe looks at the key.
const observeEvery = 250 * time.Millisecond

// Leader is who leads an election. The zero value is nobody.
type Leader struct {
	Name    string // what it campaigned as, such as its address
	Session string
	Fence   Fence // greater than that of every leader before
}

// Term is one candidate's time as leader.
type Term struct {
	Leader
	session *Session
}

// Campaign waits until name leads the election, which is an exclusive lock on
// key. Candidates take their turns in order, and stand again after an outage.
// The context bounds only the wait.
func (c *Client) Campaign(ctx context.Context, key, name string, options ...Option) (*Term, error) {
	options = append([]Option{WithName(name)}, options...)
	for standing := false; ; {
		s, err := c.NewSession(ctx, options...)
		if err == nil {
			standing = true
			var fence Fence
			fence, err = s.Lock(ctx, key)
			if err == nil {
				return &Term{Leader{s.spec.Name, s.ID(), fence}, s}, nil
			}
			_ = s.Close(ctx) // it goes on in the background if it must
		}
		outage := errors.Is(err, ErrUnavailable) || errors.Is(err, ErrSessionGone) && !errors.Is(err, ErrClosed)
		if !standing || !outage || ctx.Err() != nil {
			return nil, err
		}
	}
}

// Context ends before anyone else can have become leader.
func (t *Term) Context() context.Context { return t.session.Context() }

// Resign ends the term, and lets the next candidate lead.
func (t *Term) Resign(ctx context.Context) error { return t.session.Close(ctx) }

// Leader returns who leads the election on key now.
func (c *Client) Leader(ctx context.Context, key string) (Leader, error) {
	if key == "" {
		return Leader{}, errorOf(wire.Invalid("key", "a key cannot be empty"))
	}
	page, err := c.Locks(ctx, wire.LockQuery{Key: key})
	for _, lock := range page.Locks {
		if len(lock.Holders) == 1 && lock.Holders[0].Mode == wire.Exclusive {
			h := lock.Holders[0]
			return Leader{h.Name, h.Session, h.Fence}, nil
		}
	}
	return Leader{}, err
}

// Observe yields the leader of the election on key, and then each change. It
// looks four times a second, so it may miss a shorter term. Once it has reached
// a node it outlasts outages. It ends with an error: ctx's, or a node's refusal.
func (c *Client) Observe(ctx context.Context, key string) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		var last *Leader
		for {
			switch leader, err := c.Leader(ctx, key); {
			case err == nil && (last == nil || leader != *last):
				last = &leader
				if !yield(leader, nil) {
					return
				}
			case err != nil && (last == nil || !errors.Is(err, ErrUnavailable)):
				yield(Leader{}, err)
				return
			}
			if !sleep.For(ctx, observeEvery) {
				yield(Leader{}, ctx.Err())
				return
			}
		}
	}
}
