package lockmgr

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// acquirer takes each acquire from its call to its answer. This file has the way
// to a grant, in order, and withdraw.go the other ways in which a wait ends.
type acquirer struct {
	self     wire.NodeID
	stats    *wire.Stats
	clock    *clock
	limits   *limiter
	cycles   *cycleAlarm
	protocol *protocol
	sessions *sessions
	table    *table
	awaits   *awaits

	waits         waits
	orders        orders
	inquiries     inquiries
	lastID        uint64 // of requests and declared waits
	awaitsCeiling bool   // some request lacks nothing but a fence
}

func (a *acquirer) acquire(s *session, call *wire.Call, pending pendingCall) {
	needed, problem := a.stillNeeded(s, call.Locks)
	switch {
	case problem != nil:
		a.fail(s, pending, problem)
	case len(needed) == 0:
		a.answerGranted(s, pending, call.Locks)
	case s.request != nil:
		a.takeOver(s.request, call, pending)
	default:
		a.begin(s, call, needed, pending)
	}
}

// stillNeeded drops the claims that s holds strongly enough.
func (a *acquirer) stillNeeded(s *session, asked []wire.Claim) ([]wire.Claim, *wire.Problem) {
	if s.holdCount == 0 {
		return asked, nil
	}
	needed, droppedAny := asked, false
	for i, c := range asked {
		h := a.table.holdNamed(s, c.Key)
		switch {
		case h != nil && (h.mode == wire.Permit) != (c.Mode == wire.Permit):
			return nil, wire.Invalid("mode", "the session holds %.80q as %v and cannot also have it as %v; release it first", c.Key, h.mode, c.Mode)
		case h != nil && h.covers(c):
			if !droppedAny {
				needed, droppedAny = asked[:i:i], true
			}
		case droppedAny:
			needed = append(needed, c)
		}
	}
	return needed, nil
}

// begin grants a new request at once if it can, and otherwise starts its wait.
func (a *acquirer) begin(s *session, call *wire.Call, needed []wire.Claim, pending pendingCall) {
	a.table.dropTokensForMemory()
	if problem := a.limits.checkHolds(s.account, a.table.holdCount+a.waits.claimCount, len(needed), a.upgrades(s, needed)); problem != nil {
		a.fail(s, pending, problem)
		return
	}
	kept := s.place
	a.sessions.places.drop(s)
	site := a.table.texts.use(call.Site)
	defer a.table.texts.release(site)
	if call.Wait != 0 && (kept == nil || !kept.isFor(call.Locks)) { // neither a try, nor a poll that comes back
		a.orders.note(s, needed, site, a.table)
	}
	if a.canGrantAtOnce(s, needed) {
		a.grantAtOnce(s, needed, pending.identity, site)
		a.answerGranted(s, pending, call.Locks)
		return
	}
	if problem := a.limits.checkWaiters(s.account, a.waits.claimCount, len(needed)); problem != nil {
		a.fail(s, pending, problem)
		return
	}
	a.lastID++
	r := a.table.newRequest(a.lastID, needed)
	r.try, r.holding = call.Wait == 0, s.mayBeAwaited()
	r.wait = wait{session: s, asked: call.Locks, needed: needed, waitID: r.id, since: pending.arrived, call: pending}
	r.site = a.table.texts.retain(site)
	a.table.holdings.markLoans(r)
	a.giveTicket(r, kept)
	a.startWait(r)
}

// upgrades counts the claims that would add no hold, if that matters to a share.
func (a *acquirer) upgrades(s *session, needed []wire.Claim) (count int) {
	if s.account.MaxHolds == 0 || s.holdCount == 0 {
		return 0
	}
	for _, c := range needed {
		if a.table.holdNamed(s, c.Key) != nil {
			count++
		}
	}
	return count
}

// canGrantAtOnce reports whether the claims need no peer's reply, and nothing here
// is in their way.
func (a *acquirer) canGrantAtOnce(s *session, needed []wire.Claim) bool {
	if !a.protocol.inView {
		return false
	}
	for _, c := range needed {
		k := a.table.keys.get(c.Key)
		borrows := a.table.holdings.canBorrow(s, k, c.Mode, c.Count)
		if !borrows && !a.protocol.hasToken(c.Key, k, c.Mode) || k != nil && a.table.blocksNewClaim(s, k, c, borrows) {
			return false
		}
	}
	// A loan needs no new fence, but in a grace period a sibling that was lost may
	// still count on the key.
	return !a.clock.atCeiling()
}

func (a *acquirer) grantAtOnce(s *session, needed []wire.Claim, call uint64, site *text) {
	fence := a.fenceFor(s, needed)
	for _, c := range needed {
		a.sessions.grantHold(s, a.table.use(c.Key), c.Mode, c.Count, fence, call, site)
	}
	a.stats.Grants++
	s.account.Grants++
	a.stats.TokenHits++
	a.stats.WaitTimes.Observe(0)
}

// fenceFor returns the fence of a grant, which is a new one unless it only borrows.
func (a *acquirer) fenceFor(s *session, needed []wire.Claim) (fence wire.Fence) {
	if s.parent() == nil {
		return wire.Fence(a.clock.tick())
	}
	for _, c := range needed {
		k := a.table.keys.get(c.Key)
		if !a.table.holdings.canBorrow(s, k, c.Mode, c.Count) {
			return wire.Fence(a.clock.tick())
		}
		fence = max(fence, a.table.holdings.borrowedFence(s, k))
	}
	return fence
}

// giveTicket decides where r stands in the queues. kept may be nil.
func (a *acquirer) giveTicket(r *request, kept *place) {
	switch {
	case kept != nil && kept.isFor(r.asked):
		r.ticket, r.waitID, r.since = kept.ticket, kept.waitID, kept.since
	case a.isUpgrade(r): //plant:true every-request-is-an-upgrade
		r.ticket = a.frontTicket()
	default:
		r.ticket, r.byToken = a.protocol.ticketByToken(r)
		if !r.byToken { //plant:true ticket-by-token-is-new
			r.ticket = wire.Ticket{Time: a.clock.tick(), Node: a.self}
		}
	}
	a.cycles.noteRequest(r.ticket, r.holding)
}

// isUpgrade reports whether r, apart from what it borrows, only asks for keys that
// its session or an ancestor holds in another mode. Every conflicting waiter is
// waiting for those holds, so r must not wait for them.
func (a *acquirer) isUpgrade(r *request) bool {
	if !r.holding || len(r.forPeers) == 0 {
		return false
	}
	return !slices.ContainsFunc(r.claims, func(c claim) bool {
		if c.borrows {
			return false
		}
		h := a.table.holdings.nearestHold(r.session, c.key)
		return h == nil || h.mode == c.mode && c.mode == wire.Permit
	})
}

// frontTicket is earlier than every ticket that this node has heard of.
func (a *acquirer) frontTicket() wire.Ticket {
	return wire.Ticket{
		Time: -a.clock.tick(), //plant:zero front-is-one-fixed-place
		Node: a.self,
	}
}

// startWait queues r and asks the peers. Their replies each lead to advance.
//
// Two things cannot wait for those replies, which a peer may defer for long. A try
// that is blocked here is refused, and the detector is told of a blocked wait.
func (a *acquirer) startWait(r *request) {
	blocked := false
	if r.try || a.cycles.mayCloseCycle(r) {
		blocked = a.table.seekBlockedClaim(r)
	}
	switch {
	case blocked && !r.try:
		a.cycles.noteBlocked(r)
	case blocked && !a.canWaitForGhosts(r):
		a.answerBusy(r, nil)
		a.table.endRequest(r)
		return
	}
	a.table.enqueue(r)
	a.waits.add(r)
	a.sessions.startWait(r.session, r)
	a.stats.Waits++
	a.protocol.start(r)
	a.advance(r)
}

// canWaitForGhosts reports whether a blocked try should wait after all.
func (a *acquirer) canWaitForGhosts(try *request) bool {
	return a.table.onlyAwaitsGhosts(try) //plant:true try-waits-at-home
}

// advance grants r if it has every reply and nothing here is in its way. A
// request that is blocked here sleeps, and comes back when it is woken.
func (a *acquirer) advance(r *request) {
	if !a.protocol.hasEveryReply(r) || r.asleep() {
		return
	}
	blocked := a.table.seekBlockedClaim(r)
	loansChanged := a.table.holdings.loansChanged(r) //plant:false loan-outlives-the-lender
	switch {
	case loansChanged:
		a.reconsider(r)
	case !blocked && !a.clock.atCeiling():
		a.grant(r)
	case r.try && blocked && a.canWaitForGhosts(r):
		a.table.sleepUntilGhostsLift(r)
	case r.try:
		a.giveUp(r, nil)
	case blocked:
		a.table.sleep(r)
		a.cycles.noteBlocked(r)
	default:
		a.awaitsCeiling = true
	}
}

func (a *acquirer) advanceAll() {
	for r := range a.waits.all() {
		a.advance(r)
	}
}

func (a *acquirer) grant(r *request) {
	fence := a.fenceFor(r.session, r.needed)
	for i := range r.claims {
		c := &r.claims[i]
		a.sessions.grantHold(r.session, c.key, c.mode, c.count, fence, r.call.identity, r.site)
		a.protocol.keepToken(c)
	}
	a.withdraw(r)
	a.stats.Grants++
	r.session.account.Grants++
	a.stats.WaitTimes.Observe(a.clock.now.Sub(r.since))
	a.answerGranted(r.session, r.call, r.asked)
}

func (a *acquirer) answerGranted(s *session, pending pendingCall, asked []wire.Claim) {
	answer := a.sessions.renew(s, pending.arrived)
	if pending.flags&wire.Brief == 0 || len(asked) > 1 {
		answer.Holds = make([]wire.Hold, len(asked))
	}
	var few [4]*hold
	holds := few[:0]
	for _, c := range asked {
		h := a.table.holdNamed(s, c.Key)
		holds, answer.Fence = append(holds, h), max(answer.Fence, h.fence)
	}
	durable := s.IsDurable()
	for i, h := range holds {
		// A descendant may have raised h already, and left other borrowers below it.
		shared := s.parent() != nil || h.key.holderCount() > 1 //plant:false borrowers-keep-their-fence

		if h.fence < answer.Fence || shared { //plant:false fences-fall
			durable = a.sessions.raiseFence(h, answer.Fence) || durable
		}
		if answer.Holds != nil {
			repeated := pending.identity != 0 && pending.identity == h.call //plant:false forwarded-again-is-already-held
			answer.Holds[i] = a.table.holdings.describe(h)
			answer.Holds[i].AlreadyHeld = !h.isNew && !repeated
		}
		h.isNew = false
	}
	a.sessions.answerAs(durable, s, pending.caller, answer)
}

// moveToFront gives r a ticket ahead of all others. Its replies stay good: a peer
// that let it pass at its old place lets it pass at an earlier one.
func (a *acquirer) moveToFront(r *request) {
	a.table.dequeue(r)
	r.ticket, r.byToken = a.frontTicket(), false
	a.table.enqueue(r)
	a.protocol.announceTicket(r)
	a.advance(r)
}
