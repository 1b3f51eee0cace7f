package client

import (
	"cmp"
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
// If the session loses a deadlock, Do runs work again, until ctx ends. Each
// attempt has the age of the first, so none loses for ever. A victim keeps its
// locks until work returns: undo its changes before that. Do does not rerun a
// final deadlock, which would only close again, and returns ErrDeadlock. Nor does
// it rerun work that returns nil after its own acquire has failed.
//
// A Do inside another, with its context and on its goroutine, is a child: the
// outer one's locks do not block it. If the outer one is the victim, the inner
// one returns ErrDeadlock and the outer one reruns. For other goroutines see
// Await, and for other services Transport.
//
// If the session was lost before work returned, Do says so even if work
// returned nil, since the end of it may have run unprotected.
func (c *Client) Do(ctx context.Context, work func(ctx context.Context, s *Session) error, options ...Option) error {
	around := workIn(ctx)
	if around == nil {
		return place{client: c}.do(ctx, work, options)
	}
	ctx, at, leave := around.admit(ctx, c)
	defer leave()
	return withDeadlock(ctx, at.do(ctx, work, options))
}

// do makes the attempts of a Do.
func (at place) do(ctx context.Context, work func(context.Context, *Session) error, options []Option) error {
	var pause *backoff.ExponentialBackOff
	for startedAt, attempts := wire.At(time.Now()), 1; ; attempts++ {
		s := &Session{client: at.client, managed: true}
		s.work.place, s.spec.StartedAt, s.spec.Serves = at, startedAt, at.serves
		if err := s.configure(options); err != nil {
			return err
		}
		if at.outer != nil && at.outer.session != nil {
			// The outer session may not be open, and then cannot pass these on itself.
			outer := &at.outer.session.spec
			s.spec.StartedAt, s.spec.Priority = min(s.spec.StartedAt, outer.StartedAt), cmp.Or(s.spec.Priority, outer.Priority)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		rerun, err := attempt{s}.run(ctx, work)
		at.client.observer.traceLoss(ctx, s)
		if !rerun {
			return err
		}
		at.client.observer.logRerun(ctx, s, attempts, err)
		if pause == nil {
			pause = newBackOff(2*time.Millisecond, 250*time.Millisecond)
		}
		if !sleep.For(ctx, pause.NextBackOff()) {
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}

// attempt is one run of a Do's function.
type attempt struct{ s *Session }

func (a attempt) run(ctx context.Context, work func(context.Context, *Session) error) (rerun bool, err error) {
	s := a.s
	if err := s.begin(ctx); err != nil {
		return false, err
	}
	defer func() { rerun, err = a.finish(ctx, err) }()
	s.work.run(func() { err = work(&s.work, s) })
	return false, err
}

// finish closes the session of work that returned err, and gives Do's result.
func (a attempt) finish(ctx context.Context, err error) (rerun bool, _ error) {
	s, c := a.s, a.s.client
	c.mu.Lock()
	s.expire(c.clock.now())
	lost := s.err
	if s.closed && errors.Is(lost, ErrClosed) { // by the work itself
		lost = nil
	}
	// A failure may be that of a query that was cancelled to break a deadlock.
	if s.err == nil && s.aborted == nil && (s.family.mayLoseUnheard || s.tagged && err != nil) {
		c.mu.Unlock()
		_ = s.open(ctx) // the answer is noted in the session
		c.mu.Lock()
		if lost == nil && s.aborted != nil {
			lost = s.err
		}
	}
	err = withCause(err, lost)
	if s.victim {
		rerun, err = a.afterDeadlock(err)
	}
	rerun = err != nil && s.work.mayRerun(rerun)
	k := s.close()
	c.running--
	c.mu.Unlock()

	if k != nil && lost == nil {
		// The work is done and the lease frees the locks at the latest, so a
		// failure here is not the caller's.
		_, _ = k.await(ctx)
	}
	return rerun, err
}

// afterDeadlock gives Do's result for work that returned err in a session that a
// deadlock has aborted.
func (a attempt) afterDeadlock(err error) (rerun bool, _ error) {
	s := a.s
	chosen := isVictim(s, s.aborted)
	if via := waitedVia(s, s.aborted); err == nil && chosen && (via == "" || via == wire.ViaStatement) {
		return false, nil // its own acquire or query failed, and it chose to do without
	}
	incident := incidentOf(s.aborted)
	return chosen && (incident == nil || !incident.Final), withCause(err, s.aborted)
}

// newBackOff returns jittered pauses that grow from first to longest.
func newBackOff(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.5}
}
