package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/sleep"
)

// What a run tells its command.
const (
	sessionVariable = "LOCKD_SESSION"
	fenceVariable   = "LOCKD_FENCE"
	runsVariable    = "LOCKD_RUNS" // for inner runs only
)

// outerRun is a run around this one.
//
// A session is one thread of work: two inner runs that joined it at once would
// both "hold" any key that they share. So each run has a join lock, and only the
// inner run that holds it joins. Any other waits in a session of its own.
//
// That wait holds up every outer run. So the inner run also waits in each outer
// run's session, as soon as it can take that run's join lock. It can then get a
// key that an outer run holds, and lockd sees a deadlock that passes through one.
type outerRun struct {
	Session  string `json:"session"`
	JoinLock string `json:"seat"` // its path, or empty if the session is not a run's
}

// enclosing returns the runs around this process, outermost first, with one
// for each session.
func enclosing() []outerRun {
	session := strings.TrimSpace(os.Getenv(sessionVariable))
	if session == "" {
		return nil
	}
	var outerRuns []outerRun
	if json.Unmarshal([]byte(os.Getenv(runsVariable)), &outerRuns) != nil || len(outerRuns) == 0 || outerRuns[len(outerRuns)-1].Session != session {
		return []outerRun{{Session: session}}
	}
	return outerRuns
}

// environment is what the command of this grant is told.
func (g *grant) environment(inner *joinLock) []string {
	outerRuns, _ := json.Marshal(append(g.outer, outerRun{g.session.ID(), inner.path()})) // strings always encode
	return []string{
		sessionVariable + "=" + g.session.ID(),
		fmt.Sprintf("%s=%d", fenceVariable, g.fence),
		runsVariable + "=" + string(outerRuns),
	}
}

// attempt is one way to get a run's locks.
type attempt func(context.Context) (*grant, error)

// acquireNested locks in an enclosing run's session if it can, else in its own.
func (r *run) acquireNested(ctx context.Context) (*grant, error) {
	outerRuns := enclosing()
	if len(outerRuns) == 0 {
		return r.acquireAlone(ctx)
	}
	innermost := outerRuns[len(outerRuns)-1]
	lock, err := findJoinLock(innermost)
	if err != nil {
		return nil, err
	}
	// If the file is gone, its run has ended and left us in the background.
	mayJoin, err := lock.tryLock()
	if err != nil && (innermost.JoinLock == "" || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}

	attempts, others := []attempt{r.acquireAlone}, outerRuns
	if mayJoin {
		others = outerRuns[:len(outerRuns)-1]
		attempts[0] = func(ctx context.Context) (*grant, error) {
			g, err := r.acquireJoined(ctx, innermost, lock)
			if innermost.JoinLock != "" && errors.Is(err, client.ErrSessionGone) {
				// That run uses another cluster, or is about to stop us.
				return r.acquireAlone(ctx)
			}
			return g, err
		}
	}
	for _, outer := range others {
		attempts = append(attempts, func(ctx context.Context) (*grant, error) { return r.acquireWhenJoinable(ctx, outer) })
	}
	g, err := race(ctx, attempts)
	if err != nil {
		return nil, err
	}
	if innermost.JoinLock == "" && g.joinLock != nil {
		r.Tell(fmt.Sprintf("sharing the locks of session %s, because %s names it", g.session.ID(), sessionVariable))
	}
	g.outer = slices.DeleteFunc(slices.Clone(outerRuns), func(outer outerRun) bool { return outer.Session == g.session.ID() })
	return g, nil
}

func (r *run) acquireJoined(ctx context.Context, outer outerRun, lock *joinLock) (g *grant, err error) {
	session, err := r.client.Join(ctx, outer.Session)
	if err == nil {
		g, err = r.acquireIn(ctx, session)
	}
	if err != nil {
		lock.unlock()
		return nil, err
	}
	g.joinLock = lock
	return g, nil
}

// acquireWhenJoinable locks in an outer run's session once its join lock is free.
// Unless that session is aborted, a failure counts as busy, and other attempts go on.
func (r *run) acquireWhenJoinable(ctx context.Context, outer outerRun) (*grant, error) {
	lock, err := findJoinLock(outer)
	for err == nil && sleep.For(ctx, joinPeriod) {
		var mayJoin bool
		mayJoin, err = lock.tryLock()
		if mayJoin {
			g, err := r.acquireJoined(ctx, outer, lock)
			if err == nil || errors.Is(err, client.ErrDeadlock) || errors.Is(err, client.ErrAborted) {
				return g, err
			}
			break
		}
		if time.Since(r.began) >= r.Wait {
			break
		}
	}
	return nil, client.ErrBusy
}

// race makes the attempts at once. The first to end as anything but busy
// decides, and the others are undone.
func race(ctx context.Context, attempts []attempt) (*grant, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		running  sync.WaitGroup
		decision sync.Once
		winner   *grant
		outcome  = client.ErrBusy
	)
	for _, try := range attempts {
		running.Go(func() {
			g, err := try(ctx)
			if errors.Is(err, client.ErrBusy) {
				return
			}
			decision.Do(func() { winner, outcome = g, err })
			cancel()
			if g != nil && g != winner {
				g.release(func(string) {})
			}
		})
	}
	running.Wait()
	return winner, outcome
}
