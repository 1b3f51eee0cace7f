package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/proctest"
)

// worker is one session doing one job. After a failure its methods do nothing,
// so that a job reads as what it does when all goes well.
type worker struct {
	load    *Load
	ctx     context.Context
	session session
	guest   *Guest // nil unless the session is in another language
	held    []*Hold
	// promised is the latest end of the lease that the session has reported.
	promised time.Time
	err      error
}

// work does a job once, in a new session.
func (l *Load) work(ctx context.Context, job job, rest bool) {
	w := &worker{load: l, ctx: ctx}
	switch language := rand.N(1 + len(l.Guests)); {
	case rest:
		w.session, w.err = openREST(ctx, l.nodes, job.ttl)
	case language < len(l.Guests):
		w.guest = l.Guests[language]
		w.session, w.err = w.guest.open(ctx, job.name, job.ttl)
	default:
		var s *client.Session
		s, w.err = l.clients[rand.N(len(l.clients))].NewSession(ctx, client.WithName(job.name), client.WithTTL(job.ttl))
		w.session = clientSession{s}
	}
	if w.err != nil {
		if ctx.Err() == nil && !errors.Is(w.err, client.ErrUnavailable) && !errors.Is(w.err, client.ErrSessionGone) {
			l.violate("%s could not open a session: %v", job.name, w.err)
		}
		return
	}
	job.run(w)
	w.judge(job)
	w.end(func(*Hold) bool { return true })
	_ = w.session.Close(ctx) // a repeated close finds the session gone
}

// judge decides whether the way a job ended is one that lockd allows.
func (w *worker) judge(job job) {
	l, id := w.load, w.session.ID()
	problem, _ := errors.AsType[*wire.Problem](w.err)
	switch {
	case w.err == nil || w.ctx.Err() != nil:
	case problem == nil:
		l.violate("%s %s failed: %v", job.name, id, w.err)
	case problem.Code == wire.CodeBusy, problem.Code == wire.CodeUnavailable:
	case problem.Deadlock != nil:
		if !job.deadlocks || problem.Deadlock.Victim != id {
			l.violate("%s %s was aborted for no deadlock of its own: %+v", job.name, id, *problem.Deadlock)
		}
		l.note(func() { l.victims[problem.Deadlock.ID] = id; l.tally.Victims++ })
	case problem.Code == wire.CodeSessionGone:
		if left := time.Until(w.lease()); left > 0 {
			l.violate("%s %s was lost with %v of its lease left: %v", job.name, id, left, w.err)
		}
		l.note(func() { l.tally.Expired++ })
	default:
		l.violate("%s %s was refused: %v", job.name, id, w.err)
	}
}

func (w *worker) lease() time.Time {
	if deadline := w.session.Deadline(); deadline.After(w.promised) {
		w.promised = deadline
	}
	return w.promised
}

// acquire takes claims that the session does not hold yet.
func (w *worker) acquire(wait time.Duration, claims ...wire.Claim) (fence wire.Fence) {
	if w.err != nil {
		return 0
	}
	l, asked := w.load, w.load.Now()
	if fence, w.err = w.session.Acquire(w.ctx, wait, claims...); w.err != nil {
		return 0
	}
	granted := l.Now()
	if w.guest != nil {
		w.guest.Grants.Add(1)
	}
	w.lease()
	for _, claim := range claims {
		hold := &Hold{Session: w.session.ID(), Claim: claim, Fence: fence, Asked: asked, Granted: granted}
		w.held = append(w.held, hold)
		l.note(func() { l.holds = append(l.holds, hold); l.tally.Grants[claim.Mode]++ })
	}
	return fence
}

func (w *worker) lock(claims ...wire.Claim) wire.Fence { return w.acquire(client.Forever, claims...) }

// confirm asks again for a hold, which must still be there with its fence.
func (w *worker) confirm(claim wire.Claim, fence wire.Fence) {
	if w.err != nil {
		return
	}
	var again wire.Fence
	if again, w.err = w.session.Acquire(w.ctx, 0, claim); w.err == nil && again != fence || proctest.Code(w.err) == wire.CodeBusy {
		w.load.violate("%s held %s with fence %d, and asking again gave %d, %v", w.session.ID(), claim.Key, fence, again, w.err)
	}
}

func (w *worker) unlock(key string) {
	if w.err == nil {
		w.end(func(h *Hold) bool { return h.Claim.Key == key })
		w.err = w.session.Unlock(w.ctx, key)
	}
}

// end records that the worker no longer counts on some holds.
func (w *worker) end(which func(*Hold) bool) {
	until := min(w.load.Now(), w.lease().Sub(w.load.began))
	w.held = slices.DeleteFunc(w.held, func(h *Hold) bool {
		if which(h) {
			h.Until = max(until, h.Asked)
		}
		return which(h)
	})
}

// linger keeps the session alive for about d.
func (w *worker) linger(d time.Duration) {
	const renewEvery = 300 * time.Millisecond
	for ; d > renewEvery && w.err == nil; d -= renewEvery {
		time.Sleep(renewEvery)
		w.err = w.session.renew(w.ctx)
	}
	if w.err == nil {
		time.Sleep(d)
	}
}

// increment adds one to the store's counter for key, and does meanwhile between
// reading and writing. It writes even if the lease is over: that is what fences are for.
func (w *worker) increment(key string, fence wire.Fence, meanwhile func()) {
	if w.err != nil {
		return
	}
	if value, ok := w.load.Store.Read(Pass{key, fence, w.lease()}); ok {
		meanwhile()
		w.load.Store.Write(Pass{key, fence, w.lease()}, value+1)
	}
}

func jitter(mean time.Duration) time.Duration { return rand.N(2 * mean) }
