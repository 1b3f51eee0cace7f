package client

import (
	"context"

	"github.com/lockd/lockd/api/wire"
)

// Join acts for a session that another process opened and is waiting on this
// one, as a script does for the command that it runs. Locks taken here belong
// to that session, so a deadlock through both is found. The result renews the
// lease too, but releases only what it took itself, and Close leaves the
// session open.
//
// Its calls carry no sequence numbers, so an acquire that is cancelled during
// a failover may be granted late, and is then held until the owner closes.
func (c *Client) Join(ctx context.Context, id string) (*Session, error) {
	parsed, ok := wire.ParseSessionID(id)
	if !ok {
		return nil, errorOf(wire.Invalid("session", "%.40q is not a session id", id))
	}
	s := &Session{client: c, id: parsed, joined: true, opened: true}
	s.spec.TTL = wire.DefaultTTL // until the home tells
	return s.establish(ctx)
}

// inherit learns what the session is, and what it held before it was joined.
func (s *Session) inherit(info *wire.Session) {
	if info.LockCount > len(info.Locks) {
		s.end(errorOf(wire.Problemf(wire.CodeLimit,
			"the session holds %d keys, and one with more than %d cannot be joined", info.LockCount, wire.MaxListedLocks)))
		return
	}
	s.spec.TTL, s.spec.ReleaseOnDeadlock = info.TTL, info.OnDeadlock == "release"
	s.client.expectWithin(s.TTL())
	s.holds, s.inherited = holdSet{}, holdSet{}
	for _, h := range info.Locks {
		s.holds.Set(h.Key, hold{h.Mode, h.Count, h.Fence})
		s.inherited.Set(h.Key, hold{h.Mode, h.Count, h.Fence})
	}
}

// spareInherited limits a release to what was taken since joining.
func (k *call) spareInherited() {
	s := k.session
	claims := k.claims[:0]
	for _, claim := range k.claims {
		held, floor := s.holds.Get(claim.Key), s.inherited.Get(claim.Key)
		if held.mode == floor.mode && held.count == floor.count {
			continue
		}
		if claim.Mode == wire.None || floor.covers(claim) {
			claim = floor.keep(claim.Key)
		}
		claims = append(claims, claim)
	}
	k.claims = claims
	if len(claims) == 1 { // so that a late copy cannot free a later hold
		k.only = s.holds.Get(claims[0].Key).fence
	}
}

// leave gives back what was taken since joining.
func (s *Session) leave() []*call {
	var calls []*call
	for key := range s.holds.All() {
		k := s.newCall(wire.OpRelease)
		k.claims = append(k.one[:0], Claim{Key: key})
		k.spareInherited()
		if len(k.claims) > 0 {
			k.startRelease()
			calls = append(calls, k)
		}
	}
	s.closed = true
	return calls
}
