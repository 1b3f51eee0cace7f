package lockmgr

import (
	"iter"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// A claim borrows while an ancestor's hold covers it. That hold keeps every peer
// and every stranger away, so the claim goes to no peer and stands in no queue. It
// waits only for the holders that are not its ancestors, and for durable ghosts.
//
// Whether a waiting claim borrows changes with its ancestors' holds. Its request is
// then made again, with the ticket that it has; see reconsider.

// line yields the holds that s and its ancestors have on k, nearest first.
func (hs *holdings) line(s *session, k *key) iter.Seq[*hold] {
	return func(yield func(*hold) bool) {
		newest := k.holders.tail // nested holds lie in order, which saves looking them up
		for left := k.holderCount(); s != nil && left > 0; s = s.parent() {
			var h *hold
			if newest != nil && newest.item.session == s {
				h, newest = newest.item, newest.prev
			} else {
				h = hs.holdOf(s, k)
			}
			if h == nil {
				continue
			}
			left--
			if !yield(h) {
				return
			}
		}
	}
}

// nearestHold returns the first hold of line, or nil.
func (hs *holdings) nearestHold(s *session, k *key) *hold {
	for h := range hs.line(s, k) {
		return h
	}
	return nil
}

// isBorrowed reports whether an ancestor holds the key of h too.
func (hs *holdings) isBorrowed(h *hold) bool { return hs.nearestHold(h.session.parent(), h.key) != nil }

// canBorrow reports whether an ancestor's hold covers a claim of s. k may be nil.
func (hs *holdings) canBorrow(s *session, k *key, mode wire.Mode, count uint32) bool {
	if s.parent() == nil || k == nil {
		return false
	}
	if mode == wire.Permit {
		return hs.parentLendsPermits(s, k, count)
	}
	for h := range hs.line(s.parent(), k) {
		if h.mode.Covers(mode) { //plant:true shared-hold-lends-exclusive
			return true
		}
	}
	return false
}

// blocksBorrower reports whether anything but a durable ghost's mode keeps s from
// borrowing k. A ghost's permits may be a sibling's, and come back with it.
func (hs *holdings) blocksBorrower(s *session, k *key, mode wire.Mode, ghostPermits uint32) bool {
	bySibling := hs.heldAgainst(s, k, mode) //plant:false siblings-borrow-together
	return bySibling || mode == wire.Permit && ghostPermits > 0
}

// markLoans decides which claims of a local request borrow. It must be in no queue.
func (hs *holdings) markLoans(r *request) {
	r.forPeers, r.borrows, r.wantsPermits = r.needed, false, false
	for i := range r.claims {
		c := &r.claims[i]
		c.borrows = hs.canBorrow(r.session, c.key, c.mode, c.count)
		r.borrows = r.borrows || c.borrows
		r.wantsPermits = r.wantsPermits || c.asksForPermits()
	}
	if !r.borrows {
		return
	}
	r.forPeers = nil
	for i := range r.claims {
		if !r.claims[i].borrows {
			r.forPeers = append(r.forPeers, r.needed[i])
		}
	}
}

// loansChanged reports whether markLoans would decide otherwise than it did.
func (hs *holdings) loansChanged(r *request) bool {
	if !r.borrows && r.session.parent() == nil {
		return false
	}
	return slices.ContainsFunc(r.claims, func(c claim) bool { return c.borrows != hs.canBorrow(r.session, c.key, c.mode, c.count) })
}

// markForReview tells that the requests of s and its descendants must be reconsidered.
func (t *table) markForReview(s *session) {
	if !s.family.toReview {
		s.family.toReview = true
		t.toReview.push(s)
	}
}

// noteChange tells that the mode or the count of h changes.
func (t *table) noteChange(h *hold) {
	if h.session.childCount() > 0 && h.key.queue != nil {
		t.markForReview(h.session) //plant:skip waiting-child-not-reconsidered
	}
	if h.session.parent() != nil && h.key.queue != nil && h.key.permits > 0 {
		t.reviewChains(h.key) //plant:skip uncle-not-reconsidered
	}
}

// reviewLoans reconsiders the requests that changes in their families bear on.
func (a *acquirer) reviewLoans() {
	for t := a.table; t.toReview.len() > 0 || t.returned.len() > 0; {
		if t.toReview.len() > 0 {
			a.reviewBelow(t.toReview.pop())
		} else {
			a.lendAgain(t.returned.pop())
		}
	}
}

func (a *acquirer) reviewBelow(top *session) {
	top.family.toReview = false
	if a.waits.claimCount == 0 {
		return
	}
	var waiting []*request
	for s := range top.withDescendants() {
		if s.request != nil {
			waiting = append(waiting, s.request)
		}
	}
	slices.SortFunc(waiting, func(x, y *request) int { return x.ticket.Compare(y.ticket) })
	for _, r := range waiting {
		a.reconsider(r)
	}
}

// lendAgain offers returned permits to the siblings that queue for the pool.
func (a *acquirer) lendAgain(loan returnedLoan) {
	left := int64(loan.count)
	for c := range loan.key.queue.local.of(wire.Permit).all() {
		s := c.request.session
		if s.parent() != loan.parent {
			continue
		}
		if left <= 0 || !a.table.holdings.canBorrow(s, c.key, c.mode, c.count) {
			return
		}
		left -= int64(c.count)
		a.reconsider(c.request)
	}
}

// reconsider takes r on from where its family's holds put it. If other claims
// borrow than before, the peers are asked afresh, under an id that no reply on its
// way can have.
func (a *acquirer) reconsider(r *request) {
	r.stopSleeping()
	if a.table.holdings.loansChanged(r) {
		a.protocol.finish(r)
		a.table.dequeue(r)
		a.lastID++
		r.id, r.byToken = a.lastID, false
		a.table.holdings.markLoans(r)
		a.table.enqueue(r)
		a.protocol.start(r)
	}
	a.cycles.noteBlocked(r)
	if r.ticket.Time >= 0 && a.isUpgrade(r) {
		a.moveToFront(r)
	} else {
		a.advance(r)
	}
}

// kin are the sleepers at one key whose lines have the same holds on it, and that
// ask for the same. The queue's own groups will not do for them: what blocks one
// sleeper there may be the next one's ancestor.
type kin struct {
	id       kinID
	sleepers minHeap[request]
	inQueue  entry[kin]
}

type kinID struct {
	key     *key
	nearest *session // that holds the key
	mode    wire.Mode
	borrows bool
}

// kinOf returns the kin among which the claim of a child sleeps, or nil if its
// line has no hold on the key.
func (t *table) kinOf(c *claim) *kin {
	nearest := t.holdings.nearestHold(c.request.session, c.key)
	if nearest == nil {
		return nil
	}
	id := kinID{c.key, nearest.session, c.mode, c.borrows}
	group := t.kin.get(id)
	if group == nil {
		group = &kin{id: id}
		t.kin.set(id, group)
		c.key.queue.kin.pushBack(&group.inQueue, group)
		t.memory.used += kinBytes
	}
	return group
}

func (t *table) trimKin(q *queue) {
	for group := range q.kin.all() {
		if len(group.sleepers) == 0 {
			q.kin.remove(&group.inQueue)
			t.kin.delete(group.id)
			t.memory.used -= kinBytes
		}
	}
}
