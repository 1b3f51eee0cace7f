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

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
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
// inner run in that seat joins. Any other waits in a session of its own, and
// moves over if the seat comes free first. That way it gets a key that the
// enclosing run holds, and a deadlock through that run becomes visible.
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

// acquireNested locks in an enclosing run's session if it can, else in its own.
func (r *run) acquireNested(ctx context.Context) (*grant, error) {
	frames := enclosing()
	if len(frames) == 0 {
		return r.acquireAlone(ctx)
	}
	i := r.chooseFrame(ctx, frames)
	g, err := r.acquireInFrame(ctx, frames[i])
	if frames[i].Seat != "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, client.ErrSessionGone)) {
		// That run has left us in the background, or uses another cluster. If it
		// has lost its session instead, it is about to stop us.
		g, err = r.acquireAlone(ctx)
	}
	if err != nil {
		return nil, err
	}
	if g.seat != nil {
		frames = slices.Delete(frames, i, i+1)
	}
	g.outer = frames
	return g, nil
}

// chooseFrame returns the innermost frame, unless one further out holds a key
// that this run wants, and so would never let go of it.
func (r *run) chooseFrame(ctx context.Context, frames []frame) int {
	innermost := len(frames) - 1
	for i, f := range frames[:innermost] {
		session, _ := r.client.Session(ctx, f.Session) // one that is gone holds nothing
		for _, hold := range session.Locks {
			if slices.ContainsFunc(r.Claims, func(claim wire.Claim) bool { return claim.Key == hold.Key }) {
				return i
			}
		}
	}
	return innermost
}

func (r *run) acquireInFrame(ctx context.Context, f frame) (*grant, error) {
	seat, err := findSeat(f)
	if err != nil {
		return nil, err
	}
	seated, err := seat.take()
	if err != nil {
		return nil, err
	}
	if !seated {
		if g, err := r.acquireAloneUntilSeated(ctx, seat); g != nil || err != nil {
			return g, err
		}
	}
	var g *grant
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

// acquireAloneUntilSeated returns neither a grant nor an error if it got the
// seat first.
func (r *run) acquireAloneUntilSeated(ctx context.Context, seat *seat) (*grant, error) {
	race, cancel := context.WithCancel(ctx)
	result := make(chan bool)
	go func() {
		seated := false
		for !seated && sleep(race, seatPeriod) {
			seated, _ = seat.take() // with the seat gone, the run stays on its own
		}
		cancel()
		result <- seated
	}()
	g, err := r.acquireAlone(race)
	cancel()
	if seated := <-result; seated && errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return nil, nil
	}
	seat.leave()
	return g, err
}
