package runner

import (
	"context"
	"errors"
	"fmt"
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
)

// tagLabel is the label that has a run's tag. The run's guard has the tag among its
// arguments, so an inner run finds its parent even after sudo or env -i. A tag is no
// secret: it leads to a session's id, which is of use only with its owner's token.
const tagLabel = "run"

// environment is what the command of this grant is told.
func (g *grant) environment() []string {
	return []string{sessionVariable + "=" + g.session.ID(), fmt.Sprintf("%s=%d", fenceVariable, g.fence)}
}

// place is where a run's session stands to the runs around it.
type place struct {
	parent string // or "" for a root
	// apart tells that the run may be inside another without being its child. It could
	// then wait for that run for ever, so it must not wait in silence.
	apart bool
}

// open opens the run's session: as a child of the one that its environment names,
// or else of the nearest enclosing run on this cluster, or else as a root.
func (r *run) open(ctx context.Context) (*client.Session, place, error) {
	named, isSet := os.LookupEnv(sessionVariable)
	named = strings.TrimSpace(named)
	fromRun := os.Getenv(fenceVariable) != "" // a run sets both
	if named == "" && (isSet || fromRun) {    // the user has opted out
		return r.openRoot(ctx, fromRun)
	}
	if named == "" {
		return r.openInEnclosingRun(ctx)
	}
	if _, ok := wire.ParseSessionID(named); !ok {
		return nil, place{}, wire.Invalid(sessionVariable, "%.40q is not a session id; set it to nothing to lock with a new session", named)
	}
	parent, err := r.client.Session(ctx, named)
	var child *client.Session
	if err == nil {
		child, err = r.openChild(ctx, parent)
	}
	if fromRun && errors.Is(err, client.ErrSessionGone) { // that run has ended, or uses another cluster
		return r.openInEnclosingRun(ctx)
	}
	if err == nil && parent.Labels[tagLabel] == "" {
		r.Tell(fmt.Sprintf("sharing the locks of session %s, because %s names it", parent.ID, sessionVariable))
	}
	return child, place{parent: parent.ID}, err
}

func (r *run) openInEnclosingRun(ctx context.Context) (*client.Session, place, error) {
	tags := enclosingTags()
	apart := len(tags) == 0 && environmentWasReset()
	for _, tag := range tags {
		page, err := r.client.Sessions(ctx, wire.SessionQuery{Labels: []string{tagLabel + "=" + tag}})
		if err != nil {
			return nil, place{}, err
		}
		for _, outer := range page.Sessions {
			child, err := r.openChild(ctx, outer)
			problem, _ := errors.AsType[*wire.Problem](err)
			switch {
			case errors.Is(err, client.ErrSessionGone):
			case problem == nil || problem.Code != wire.CodeForbidden:
				return child, place{parent: outer.ID}, err
			case r.blockedBy(outer) != "":
				return nil, place{}, wire.Problemf(wire.CodeForbidden,
					"the enclosing run (session %s) holds %q, and this run's token cannot join it: use a token named %q, or set %s to nothing to wait for that run to end",
					outer.ID, r.blockedBy(outer), outer.Owner, sessionVariable)
			default:
				apart = true
			}
		}
	}
	return r.openRoot(ctx, apart)
}

// environmentWasReset reports whether this process looks as if sudo or env -i started it.
func environmentWasReset() bool {
	_, err := os.UserHomeDir()
	return err != nil || os.Getenv("SUDO_USER") != ""
}

// blockedBy returns a key that the run cannot have beside a session's holds, or "".
func (r *run) blockedBy(session wire.Session) string {
	for _, hold := range session.Locks {
		conflicts := func(c client.Claim) bool {
			return c.Key == hold.Key && (c.Mode.ConflictsWith(hold.Mode) || c.Count+hold.Count > c.Limit)
		}
		if slices.ContainsFunc(r.Claims, conflicts) {
			return hold.Key
		}
	}
	return ""
}

func (r *run) openRoot(ctx context.Context, apart bool) (*client.Session, place, error) {
	session, err := r.client.NewSession(ctx, r.options()...)
	return session, place{apart: apart}, err
}

func (r *run) openChild(ctx context.Context, parent wire.Session) (*client.Session, error) {
	inherited := []client.Option{client.WithTTL(parent.TTL.Std())}
	if parent.Durable {
		inherited = append(inherited, client.WithDurable())
	}
	return r.client.Join(ctx, parent.ID, append(inherited, r.options()...)...)
}

func (r *run) options() []client.Option {
	return append(slices.Clip(r.Session), client.WithLabels(map[string]string{tagLabel: r.tag}))
}
