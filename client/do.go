package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/sleep"
)

// Do runs work in a session of its own, which it closes when work returns or
// panics. The session opens with its first lock, at no extra cost. The context
// given to work ends before the lease can have run out.
//
// If work fails after its session lost a deadlock, Do runs it again, until ctx
// ends. Each attempt has the age of the first, so none loses for ever. A victim
// keeps its locks until work returns: undo its changes before that.
//
// If the session was lost before work returned, Do says so even if work
// returned nil, since the end of it may have run unprotected.
func (c *Client) Do(ctx context.Context, work func(ctx context.Context, s *Session) error, options ...Option) error {
	var pause *backoff.ExponentialBackOff
	for startedAt := wire.At(time.Now()); ; {
		s := &Session{client: c, managed: true}
		s.spec.StartedAt = startedAt
		if err := s.configure(options); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		victim, err := s.attempt(ctx, work)
		if err == nil || !victim {
			return err
		}
		if pause == nil {
			pause = newBackOff(2*time.Millisecond, 250*time.Millisecond)
		}
		if !sleep.For(ctx, pause.NextBackOff()) {
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}

// attempt runs work once, and reports whether the session lost a deadlock.
func (s *Session) attempt(ctx context.Context, work func(context.Context, *Session) error) (victim bool, err error) {
	if err := s.begin(ctx); err != nil {
		return false, err
	}
	defer func() {
		var lost error
		victim, lost = s.finish(ctx)
		if err == nil {
			err = lost
		} else if lost != nil && !errors.Is(err, lost) {
			err = fmt.Errorf("%w: %w", lost, err)
		}
	}()
	err = work(s.ctx, s)
	if err != nil && s.mayHaveLostOutside() {
		_ = s.open(ctx) // the answer is noted in the session
	}
	return false, err
}

// mayHaveLostOutside reports whether a failure could be that of a database
// query that was cancelled to break a deadlock, which no answer has told yet.
func (s *Session) mayHaveLostOutside() bool {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	return s.tagged && s.aborted == nil
}

// finish closes the session of an attempt, and returns why it was lost, if it was.
func (s *Session) finish(ctx context.Context) (victim bool, lost error) {
	c := s.client
	c.mu.Lock()
	s.expire(c.clock.now())
	victim, lost = s.victim, s.err
	if s.closed && errors.Is(lost, ErrClosed) { // by the work itself
		lost = nil
	}
	calls := s.close()
	c.running--
	c.mu.Unlock()

	if len(calls) > 0 && lost == nil {
		// The work is done and the lease frees the locks at the latest, so a
		// failure here is not the caller's.
		_, _ = calls[0].await(ctx)
	}
	return victim, lost
}

// newBackOff returns jittered pauses that grow from first to longest.
func newBackOff(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.5}
}
