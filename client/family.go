package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// Join opens a child of the session with that id, whose owner is waiting for this
// process, as a script does for the command that it runs. It is NewSession with
// WithParent, but the id cannot be empty.
func (c *Client) Join(ctx context.Context, id string, options ...Option) (*Session, error) {
	if strings.TrimSpace(id) == "" {
		return nil, errorOf(wire.Invalid("parent", "give the id of the session to join"))
	}
	return c.NewSession(ctx, append(slices.Clip(options), WithParent(id))...)
}

// family is a session's part in the sessions around it. The client's lock guards
// it, and is held by the callers of its methods unless they say otherwise.
type family struct {
	self     *Session
	parent   *Session // if that is in this process
	children int      // that are open in this process
	// origin is that of the parent's home, if the home has said that it moved.
	origin wire.Origin
	// mayLoseUnheard means that the session can become a victim with no acquire
	// going on to tell of it: through a declared wait, or a child in another process.
	mayLoseUnheard bool
	// listening is a wait that nobody serves. Its poll is answered when a child in
	// another process makes this session a victim.
	listening *wait
}

// nearestOpen returns the session that speaks for w: its own, or else that of the
// innermost work around it that has one. It takes the client's lock.
func (w *work) nearestOpen() *Session {
	c := w.client
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; w != nil && w.client == c; w = w.outer {
		if w.isOpen() {
			return w.session
		}
	}
	return nil
}

func (w *work) isOpen() bool { return w.session != nil && w.session.opened && w.session.err == nil }

// refuseWaitForInner fails if the caller is inside an inner Do that holds one of the
// claims. That Do cannot end before the acquire does, and lockd cannot see so. It
// takes the client's lock.
func (f *family) refuseWaitForInner(claims []Claim) error {
	s := f.self
	if s.work.inner.Load() == nil {
		return nil
	}
	innermost := s.work.here(&reachOfDo)
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	for w := innermost; w != nil && w != &s.work; w = w.outer {
		if w.client != s.client || !w.isOpen() {
			continue
		}
		for _, claim := range claims {
			inner := w.session.holds.Get(claim.Key).mode
			if inner != wire.None && inner.ConflictsWith(claim.Mode) && !s.holds.Get(claim.Key).covers(claim) {
				return errorOf(wire.Problemf(wire.CodeInvalid,
					"an outer Do's session would wait for ever for %q, which the Do that it is used in holds: lock with the inner Do's session", claim.Key))
			}
		}
	}
	return nil
}

// homeOrigin returns the origin of the session's id, or else of its parent's home. It
// is 0 for a session that can open anywhere.
func (f *family) homeOrigin() wire.Origin {
	s := f.self
	origin := cmp.Or(s.id.Origin, f.origin, s.spec.Parent.Origin)
	if around := f.openAround(); origin == 0 && around != nil {
		return around.session.id.Origin
	}
	return origin
}

// drawID gives the session an id, at its parent's home if it has one, and else at origin.
func (f *family) drawID(origin wire.Origin, nonce uint64) {
	s := f.self
	if w := f.openAround(); w != nil && !s.spec.HasParent() {
		f.parent, s.spec.Parent = w.session, w.session.id
		f.parent.family.children++
		if w.serves == s.spec.Serves {
			s.spec.Serves = "" // the caller waits for it through its parent
		}
	}
	s.id = wire.SessionID{Origin: cmp.Or(f.homeOrigin(), origin), Nonce: nonce}
}

// openAround returns the nearest work around the session that has an open one, or nil.
func (f *family) openAround() *work {
	w := f.self.work.outer
	for w != nil && (w.client != f.self.client || !w.isOpen()) {
		w = w.outer
	}
	return w
}

// end is called once, when the session ends.
func (f *family) end() {
	if f.parent != nil {
		f.parent.family.children--
	}
	if f.listening != nil {
		waits := &f.self.client.waits
		waits.mu.Lock()
		defer waits.mu.Unlock()
		waits.end(f.listening)
	}
}

// expectJoiners is called when a Do has given out its session's id.
func (f *family) expectJoiners() {
	s := f.self
	if f.listening != nil || s.err != nil {
		return
	}
	f.mayLoseUnheard = true
	f.listening = &wait{id: newCallID(), what: "any process that joins it", owner: &s.work}
	s.client.waits.mu.Lock()
	defer s.client.waits.mu.Unlock()
	s.client.waits.begin(f.listening)
}

// upToVictim calls visit for the session, and for each ancestor in this process
// that the deadlock in err has aborted.
func (f *family) upToVictim(err error, visit func(*Session)) {
	for s := f.self; s != nil; s = s.family.parent {
		visit(s)
		if isVictim(s, err) {
			return
		}
	}
}

// lose notes a deadlock that has aborted the session, as its victim or with it.
func (f *family) lose(err error) {
	s := f.self
	waitsForJoiner := s.aborted == nil && s.managed && f.children == 0 && waitedVia(s, err) == wire.ViaChild
	f.upToVictim(err, func(s *Session) {
		s.abort(err, true)
		if waitsForJoiner { // nothing else would wake it
			s.cancel(err)
		}
	})
}

// interrupt ends the contexts of a victim that is blocked in a declared wait. Its
// holds stay until it closes. It takes the client's lock.
func (f *family) interrupt(err error) {
	f.self.client.mu.Lock()
	defer f.self.client.mu.Unlock()
	f.upToVictim(err, func(s *Session) { s.cancel(err) })
}

// hasLost reports whether a deadlock has aborted the session. It takes the client's lock.
func (f *family) hasLost() bool {
	f.self.client.mu.Lock()
	defer f.self.client.mu.Unlock()
	return f.self.victim
}

func incidentOf(err error) *wire.Incident {
	var lost *DeadlockError
	if errors.As(err, &lost) {
		return lost.Incident
	}
	return nil
}

// isVictim reports whether the deadlock that aborted s chose it, and not an ancestor.
func isVictim(s *Session, err error) bool {
	incident := incidentOf(err)
	return incident == nil || !s.spec.HasParent() || incident.Victim == s.id.String()
}

// waitedVia returns what s waited through in the deadlock in err. It is empty if
// s waited for a key or a row, or is not on the cycle.
func waitedVia(s *Session, err error) wire.Via {
	if incident := incidentOf(err); incident != nil {
		id := s.id.String()
		for _, step := range incident.Cycle {
			if step.Session == id {
				return step.Via
			}
		}
	}
	return ""
}

// interchangeable reports whether a Do of client c can run on outer instead,
// because both reach one cluster with one token.
func interchangeable(c, outer *Client) bool {
	if c == outer {
		return true
	}
	return c.life.Err() == nil && outer.life.Err() == nil &&
		c.nodes.header.Get("Authorization") == outer.nodes.header.Get("Authorization") &&
		slices.ContainsFunc(c.nodes.addrs, func(addr string) bool { return slices.Contains(outer.nodes.addrs, addr) })
}
