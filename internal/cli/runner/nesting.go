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
	framesVariable  = "LOCKD_RUNS" // for inner runs only
)

// frame is an enclosing run, as its inner runs know it.
//
// A session is one thread of work: two inner runs that joined it at once would
// both "hold" any key that they share. So each run offers one seat, and only the
// inner run in that seat joins. Any other waits in a session of its own. Every
// enclosing run is held up by that wait, so it also waits in each one's session
// as soon as that seat is free. That way it gets a key that an enclosing run
// holds, and lockd sees a deadlock that passes through one.
type frame struct {
	Session string `json:"session"`
	Seat    string `json:"seat"` // empty if the session is not a run's
}

// enclosing returns the frames around this process, outermost first, with one
// for each session.
func enclosing() []frame {
	session := strings.TrimSpace(os.Getenv(sessionVariable))
	if session == "" {
		return nil
	}
	var frames []frame
	if json.Unmarshal([]byte(os.Getenv(framesVariable)), &frames) != nil || len(frames) == 0 || frames[len(frames)-1].Session != session {
		return []frame{{Session: session}}
	}
	return frames
}

// environment is what the command of this grant is told.
func (g *grant) environment(inner *seat) []string {
	frames, _ := json.Marshal(append(g.outer, frame{g.session.ID(), inner.path()})) // strings always encode
	return []string{
		sessionVariable + "=" + g.session.ID(),
		fmt.Sprintf("%s=%d", fenceVariable, g.fence),
		framesVariable + "=" + string(frames),
	}
}

// attempt is one way to get a run's locks.
type attempt func(context.Context) (*grant, error)

// acquireNested locks in an enclosing run's session if it can, else in its own.
func (r *run) acquireNested(ctx context.Context) (*grant, error) {
	frames := enclosing()
	if len(frames) == 0 {
		return r.acquireAlone(ctx)
	}
	innermost := frames[len(frames)-1]
	seat, err := findSeat(innermost)
	if err != nil {
		return nil, err
	}
	// A seat that is gone belonged to a run that has left us in the background.
	seated, err := seat.take()
	if err != nil && (innermost.Seat == "" || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}

	attempts, others := []attempt{r.acquireAlone}, frames
	if seated {
		others = frames[:len(frames)-1]
		attempts[0] = func(ctx context.Context) (*grant, error) {
			g, err := r.acquireSeated(ctx, innermost, seat)
			if innermost.Seat != "" && errors.Is(err, client.ErrSessionGone) {
				// That run uses another cluster, or is about to stop us.
				return r.acquireAlone(ctx)
			}
			return g, err
		}
	}
	for _, f := range others {
		attempts = append(attempts, func(ctx context.Context) (*grant, error) { return r.acquireOnceSeated(ctx, f) })
	}
	g, err := race(ctx, attempts)
	if err != nil {
		return nil, err
	}
	if innermost.Seat == "" && g.seat != nil {
		r.Tell(fmt.Sprintf("sharing the locks of session %s, because %s names it", g.session.ID(), sessionVariable))
	}
	g.outer = slices.DeleteFunc(slices.Clone(frames), func(f frame) bool { return f.Session == g.session.ID() })
	return g, nil
}

func (r *run) acquireSeated(ctx context.Context, f frame, seat *seat) (g *grant, err error) {
	session, err := r.client.Join(ctx, f.Session)
	if err == nil {
		g, err = r.acquireIn(ctx, session)
	}
	if err != nil {
		seat.leave()
		return nil, err
	}
	g.seat = seat
	return g, nil
}

// acquireOnceSeated locks in a frame's session when its seat comes free. Unless
// that session is aborted, a failure counts as busy, and other attempts go on.
func (r *run) acquireOnceSeated(ctx context.Context, f frame) (*grant, error) {
	seat, err := findSeat(f)
	for err == nil && sleep.For(ctx, seatPeriod) {
		var seated bool
		if seated, err = seat.take(); seated {
			g, err := r.acquireSeated(ctx, f, seat)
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
