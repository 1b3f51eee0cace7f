package sim

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
)

// belief is what a client is entitled to think, going only by the documented
// meaning of its calls and their answers.
type belief struct {
	keys  []*keyBelief
	holds []*check.Hold // all that it ever had

	until       time.Duration // its lease lasts at least so long
	forfeited   time.Duration // from then on, others may take its holds away
	closing     bool
	closedEarly time.Duration // when its close was answered provisionally, or 0
	echoes      bool          // stray copies of its calls may turn up at any time
	orphaned    bool          // every copy that had it was lost
	// rolledBack tells that it may have been restored from a backup, holds and all.
	rolledBack bool
	// unheard counts the acquires whose end it may not have heard of.
	unheard int
}

type keyBelief struct {
	key   string
	hold  *check.Hold
	doubt bool // it may hold more than that
	// firstFence is what the hold was granted with, before any raise.
	firstFence wire.Fence
	// mayHoldUntil is when its release was confirmed, or Never once it is asked for again.
	mayHoldUntil time.Duration

	// Of the acquires that have named the key since it was last granted or released:
	asked       time.Duration // the first
	limit       uint32        // the widest
	mayOvertake bool

	widestLimit uint32 // of all the acquires that ever named it
}

func (b *belief) key(name string) *keyBelief {
	for _, k := range b.keys {
		if k.key == name {
			return k
		}
	}
	k := &keyBelief{key: name, asked: check.Never}
	b.keys = append(b.keys, k)
	return k
}

func covers(have, want wire.Claim) bool {
	return have.Mode == want.Mode && have.Count >= want.Count || have.Mode == wire.Exclusive && want.Mode == wire.Shared
}

func (k *keyBelief) lacks(want wire.Claim) bool { return k.hold == nil || !covers(k.hold.Claim, want) }

func (b *belief) forfeit(at time.Duration) { b.forfeited = min(b.forfeited, at) }

// intend notes a call that is about to be sent.
func (s *Session) intend(call *wire.Call) {
	switch call.Op {
	case wire.OpAcquire:
		s.intendAcquire(call.Locks)
	case wire.OpRelease:
		for _, keep := range call.Locks {
			s.lower(s.key(keep.Key), keep)
		}
	case wire.OpClose:
		s.closing, s.ended = true, true
		for _, d := range s.declared {
			d.stop()
		}
		for _, k := range s.keys {
			s.lower(k, wire.Claim{})
		}
	}
}

func (s *Session) intendAcquire(claims []wire.Claim) {
	s.unheard++
	upgrade := !slices.ContainsFunc(claims, func(c wire.Claim) bool {
		k := s.key(c.Key)
		return k.lacks(c) && !k.doubt && (k.hold == nil || c.Mode == wire.Permit)
	})
	for _, c := range claims {
		if k := s.key(c.Key); k.lacks(c) {
			k.mayHoldUntil = check.Never
			k.asked, k.limit, k.mayOvertake = min(k.asked, s.c.Now()), max(k.limit, c.Limit), k.mayOvertake || upgrade
			k.widestLimit = max(k.widestLimit, c.Limit)
		}
	}
}

// lower gives up all of a hold but what is to be kept.
func (s *Session) lower(k *keyBelief, keep wire.Claim) {
	old := k.hold
	if old == nil || keep.Mode == old.Mode && keep.Count >= old.Count {
		return
	}
	old.To, k.hold = s.c.Now(), nil
	if keep.Mode != wire.None {
		kept := *old
		kept.Mode, kept.Count, kept.From, kept.To, kept.Kept = keep.Mode, keep.Count, s.c.Now(), check.Never, true
		k.hold, s.holds = &kept, append(s.holds, &kept)
	}
}

// learn takes in the last answer of an operation.
func (s *Session) learn(op *operation, r *reply) {
	s.learnLease(r)
	if op.call.Op == wire.OpClose && r.code() == "" {
		s.gone = r.announced
	}
	if r.code() == wire.CodeBusy && op.call.Wait == 0 && op.copies == 1 {
		s.c.watch.refused(s, op.call.Locks, r.sent)
	}
	switch code := r.code(); {
	case s.rolledBack && r.Fence == 0:
		return // it is at least never granted anything again
	case op.call.Op == wire.OpAcquire && code == "":
		s.unheard--
		s.learnGrant(op, r)
	case op.call.Op == wire.OpAcquire && code == wire.CodeBusy && op.copies == 1 && !s.echoes:
		s.unheard--
	case op.call.Op == wire.OpAcquire:
		s.doubt(op)
	case op.call.Op == wire.OpRelease && code == "":
		for _, keep := range op.call.Locks {
			if k := s.key(keep.Key); keep.Mode == wire.None {
				*k = keyBelief{key: k.key, asked: check.Never, mayHoldUntil: r.announced, widestLimit: k.widestLimit}
			}
		}
	case r.Info != nil:
		s.compare(r.Info)
	}
	if code := r.code(); code == wire.CodeStale || code == wire.CodeInvalid || code == wire.CodeAlreadyWaiting && s.unheard <= 1 {
		s.c.broke(check.RuleAnswers, "%v's latest call was refused: %v", s, r.Problem)
	}
}

// doubt notes that an acquire may have been granted, or may yet be.
func (s *Session) doubt(op *operation) {
	for _, c := range op.call.Locks {
		if k := s.key(c.Key); k.lacks(c) && op.call.Op == wire.OpAcquire {
			k.doubt = true
		}
	}
}

func (s *Session) learnLease(r *reply) {
	if r.TTL > 0 {
		s.until = max(s.until, r.sent+s.c.validFor(&r.Answer.Answer))
	}
	if r.code() == wire.CodeSessionGone && r.announced < s.until && !s.closing && !s.orphaned {
		s.c.broke(check.RuleSurvival, "%v was gone at %v, with a lease until %v", s, r.announced, s.until)
	}
}

// widestLimit bounds how many permits can be out when one is borrowed. It goes by
// what was asked for, since a lender may never have heard of its own grant.
func (c *Cluster) widestLimit(key string) (limit uint32) {
	for _, s := range c.sessions {
		if i := slices.IndexFunc(s.keys, func(k *keyBelief) bool { return k.key == key }); i >= 0 {
			limit = max(limit, s.keys[i].widestLimit)
		}
	}
	return limit
}

func (s *Session) learnGrant(op *operation, r *reply) {
	s.c.counts.Grants++
	granted, onlyUpgrades := check.NewRequest(s.spec.Name, nil, check.Never), true
	for i, want := range op.call.Locks {
		k, got := s.key(want.Key), r.Holds[i]
		claim, old := wire.Claim{Key: got.Key, Mode: got.Mode, Count: got.Count, Limit: k.limit}, k.hold
		if got.Key != want.Key || !covers(claim, want) {
			s.c.broke(check.RuleAnswers, "%v asked for %v and was granted %+v", s, want, got)
		}
		if got.Fence != r.Fence {
			s.c.broke(check.RuleFencing, "%v was granted the fence %d, but its hold has less: %+v", s, r.Fence, got)
		}
		// Another copy of this call, or a call whose end it did not hear, may have got the key.
		unsure := k.doubt || op.copies > 1 || s.echoes
		if had := !k.lacks(want); got.AlreadyHeld != had && (had || !unsure) {
			s.c.broke(check.RuleAnswers, "%v was granted %+v, when it had %v", s, got, old)
		}
		if old != nil && (covers(old.Claim, claim) || !k.lacks(want) && !k.doubt) {
			s.raise(k, got.Fence, r.announced)
			s.compareHold(k, &got)
			continue
		}
		if old != nil {
			old.To = r.announced
		}
		k.firstFence, k.hold = got.Fence, &check.Hold{
			Holder: s.spec.Name, Claim: claim, Fence: got.Fence, Asked: k.asked, From: r.announced, To: check.Never,
			Ancestors: s.lineage(k.asked), Family: s.root().spec.Name, Borrowed: s.mayBorrow(k.key, k.asked),
		}
		if k.hold.Borrowed {
			k.hold.Limit = s.c.widestLimit(k.key)
		}
		s.holds = append(s.holds, k.hold)
		notBefore := k.asked
		if !unsure && s.c.counts.Faults == 0 && s.c.counts.Views == s.span.views { // so no node has forwarded it twice
			notBefore = r.sent + s.c.validFor(&wire.Answer{Waited: r.Waited})
		}
		s.c.watch.granted(s, k.hold, notBefore)
		if got.Borrowed {
			s.c.counts.Loans++
		}
		if k.doubt {
			continue
		}
		if !k.hold.Borrowed {
			granted.Claims, granted.Asked = append(granted.Claims, want), min(granted.Asked, k.asked)
			granted.MayOvertake = granted.MayOvertake || k.mayOvertake
			onlyUpgrades = onlyUpgrades && old != nil && want.Mode != wire.Permit
		}
		k.asked, k.limit, k.mayOvertake = check.Never, 0, false
	}
	granted.Granted, granted.Left, granted.MayOvertake = r.announced, r.announced, granted.MayOvertake || onlyUpgrades
	s.c.watch.requests = append(s.c.watch.requests, granted)
}

// raise notes the fence with which a grant named a key that was already held.
func (b *belief) raise(k *keyBelief, fence wire.Fence, at time.Duration) {
	if old := k.hold; fence != old.Fence {
		raised := *old
		old.To, raised.From, raised.Fence, raised.Kept = at, at, fence, true
		k.hold, b.holds = &raised, append(b.holds, &raised)
	}
}

// compare checks what the cluster says that the session holds.
func (s *Session) compare(info *wire.Session) {
	for _, k := range s.keys {
		var got *wire.Hold
		if i := slices.IndexFunc(info.Locks, func(h wire.Hold) bool { return h.Key == k.key }); i >= 0 {
			got = &info.Locks[i]
		}
		s.compareHold(k, got)
	}
}

func (s *Session) compareHold(k *keyBelief, got *wire.Hold) {
	// A grant that it did not hear of, or a relative's, can raise a fence.
	mayBeRaised := s.unheard > 0 || s.echoes || s.parent != nil || len(s.children) > 0
	switch h := k.hold; {
	case h == nil && got != nil && !k.doubt:
		s.c.broke(check.RuleAnswers, "%v holds %+v without knowing it", s, *got)
	case h == nil || s.forfeited != check.Never:
	case got == nil || !k.doubt && (got.Fence < h.Fence || got.Fence > h.Fence && !mayBeRaised || got.Mode != h.Mode || got.Count != h.Count):
		s.c.broke(check.RuleSurvival, "%v is now %+v", h, got)
	}
}

// finalHolds returns its holds, each cut short where its lease ended.
func (b *belief) finalHolds() []*check.Hold {
	for _, h := range b.holds {
		h.To = min(h.To, b.until, b.forfeited)
	}
	return b.holds
}
