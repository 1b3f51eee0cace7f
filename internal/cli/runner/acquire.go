package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockd/lockd/client"
)

const (
	// answerAllowance is how long after a bounded wait its answer may take. It
	// covers a change of view.
	answerAllowance = 6 * time.Second
	// releaseTimeout is how long a run stays to hear that it has released.
	releaseTimeout = 3 * time.Second
)

var errSkipped = errors.New("the run is skipped")

// grant is the locks of a run.
type grant struct {
	session *client.Session
	fence   client.Fence
}

// acquire waits for the locks, and gives a failure its exit status.
func (r *run) acquire(ctx context.Context) (*grant, error) {
	if r.Wait < client.Forever-answerAllowance {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.Wait+answerAllowance)
		defer cancel()
	}
	g, err := r.acquireInNewSession(ctx)
	switch {
	case err == nil:
		return g, nil
	case errors.Is(err, client.ErrDeadlock), errors.Is(err, client.ErrAborted):
		return nil, &Error{Status: StatusBusy, Err: err}
	case errors.Is(err, client.ErrUnavailable):
		return nil, &Error{Status: StatusUnreachable, Err: err}
	case errors.Is(err, context.DeadlineExceeded):
		return nil, &Error{Status: StatusUnreachable, Err: fmt.Errorf("%w: no node answered in time", client.ErrUnavailable)}
	case errors.Is(err, client.ErrSessionGone):
		return nil, &Error{Status: StatusLost, Err: fmt.Errorf("%w\nThat is the session in %s; set it to nothing to lock with a new one", err, sessionVariable)}
	}
	return nil, err
}

// acquireInNewSession opens a session and locks in it. An outage or a pause that
// outlasts the session costs only the place in the queue.
func (r *run) acquireInNewSession(ctx context.Context) (*grant, error) {
	for {
		session, place, err := r.open(ctx)
		if err != nil {
			return nil, err
		}
		stop := func() {}
		if r.ShowBlockers || place.apart {
			stop = r.showBlockers(ctx, session.ID())
		}
		g, err := r.acquireIn(ctx, session)
		stop()
		if errors.Is(err, client.ErrBusy) {
			return nil, r.endAsBusy(ctx, place.parent, err)
		}
		if !errors.Is(err, client.ErrSessionGone) {
			return g, err
		}
	}
}

// endAsBusy ends a run that was refused. In a grace period every host is refused, so
// nobody runs the command, and that is never kept quiet.
func (r *run) endAsBusy(ctx context.Context, parent string, refusal error) error {
	if !r.SkipIfBusy {
		return &Error{Status: StatusBusy, Err: r.explainBusy(ctx, parent)}
	}
	if cluster, _ := r.client.Cluster(ctx); cluster.Grace > 0 {
		return &Error{Status: StatusBusy, Err: refusal}
	}
	return errSkipped
}

// acquireIn locks in session, and closes it if that fails.
func (r *run) acquireIn(ctx context.Context, session *client.Session) (g *grant, err error) {
	wait := r.Wait
	if wait != client.Forever {
		wait = max(0, wait-time.Since(r.began))
	}
	g = &grant{session: session}
	g.fence, err = session.AcquireAt(ctx, siteOf(r.Command), wait, r.Claims...)
	if err == nil {
		err = awaitRenewal(ctx, session)
	}
	if err != nil {
		g.release(func(string) {})
		return nil, err
	}
	return g, nil
}

// awaitRenewal keeps a grant that arrived late from starting a command that
// would have to be stopped at once.
func awaitRenewal(ctx context.Context, session *client.Session) error {
	for !time.Now().Before(termTime(session)) && session.Err() == nil && ctx.Err() == nil {
		time.Sleep(pollPeriod)
	}
	return errors.Join(session.Err(), ctx.Err())
}

// release closes the run's session.
func (g *grant) release(tell func(string)) {
	// Once the lease is over, there is nothing to wait for.
	left := min(releaseTimeout, time.Until(g.session.Deadline()))
	ctx, cancel := context.WithTimeout(context.Background(), left)
	defer cancel()
	if err := g.session.Close(ctx); err != nil && left == releaseTimeout {
		tell("no node confirmed the release; the locks are free when the lease ends, if not before")
	}
}
