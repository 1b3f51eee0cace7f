package lockmgr

import (
	"math"

	"github.com/lockd/lockd/api/wire"
)

// queue is who waits for one key, as far as this node knows.
//
// A request that something here blocks sleeps at one key that blocks it, and is
// not looked at again until that key changes. Sleepers are grouped so that
// whatever blocks the earliest of a group blocks the rest too. So waking reads
// only the first of each group, however long the queue is.
type queue struct {
	claimCount int
	local      byMode[list[claim]] // in ticket order
	fromPeers  byMode[int]         // how many claims
	borrowing  list[claim]         // local claims that have no place in local

	// sleepers has a group for each mode of local requests, then for each of peers'.
	sleepers [2 * len(modes)]minHeap[request]
	kin      list[kin] // more groups, of children

	peerPermitClaims list[claim] // their peers are told when permitsFell
	permitsFell      bool
}

// request is a request that is waiting. It is either a local one, or a peer's
// that this node has not finished answering.
type request struct {
	id       uint64      // unique on its home
	ticket   wire.Ticket // its Node is the home
	claims   []claim
	oneClaim [1]claim // holds claims when there is one, to save an allocation
	byAge    entry[request]

	try          bool
	holding      bool // some session may be waiting for its session
	wantsPermits bool // from the peers

	inSleepers heapEntry[request]
	// blockedAt is the claim that blocked it last. The next search starts there,
	// so keys that free up one by one cost one pass in all.
	blockedAt int
	cameAt    Mark // of a peer's request

	wait // zero in a peer's request
}

// claim is one key of a request.
type claim struct {
	key          *key
	request      *request
	inQueue      entry[claim]
	peerPermits  []uint32 // held by each peer, by its latest reply
	limit, count uint32
	mode         wire.Mode
	borrows      bool
}

// asked returns the key and mode of c, as a list of claims.
func (c *claim) asked() []wire.Claim { return []wire.Claim{{Key: c.key.name, Mode: c.mode}} }

func (c *claim) asksForPermits() bool { return c.mode == wire.Permit && !c.borrows }

var (
	beforeAll = wire.Ticket{Time: math.MinInt64}
	afterAll  = wire.Ticket{Time: math.MaxInt64}
)

func (r *request) fromPeer() bool { return r.session == nil }

// newRequest returns a request that is in no queue yet. endRequest disposes of it.
func (t *table) newRequest(id uint64, claims []wire.Claim) *request {
	r := t.freeRequests.take()
	r.id, r.claims = id, r.oneClaim[:]
	if len(claims) > 1 {
		r.claims = make([]claim, len(claims))
	}
	for i, c := range claims {
		k := t.use(c.Key)
		t.markChanged(k)
		r.claims[i] = claim{key: k, request: r, mode: c.Mode, limit: c.Limit, count: c.Count}
		r.wantsPermits = r.wantsPermits || c.Mode == wire.Permit
	}
	t.memory.used += r.bytes()
	return r
}

func (t *table) endRequest(r *request) {
	t.memory.used -= r.bytes()
	t.texts.release(r.site)
	t.endedRequests.push(r)
}

func (t *table) reuseEndedRequests() {
	for t.endedRequests.len() > 0 {
		r := t.endedRequests.pop()
		*r = request{}
		t.freeRequests.put(r)
	}
}

// enqueue puts each claim of r in its key's queue.
func (t *table) enqueue(r *request) {
	for i := range r.claims {
		c := &r.claims[i]
		if c.key.queue == nil {
			c.key.queue = t.freeQueues.take()
			t.memory.used += queueBytes
		}
		c.key.queue.add(c)
	}
}

// dequeue undoes enqueue.
func (t *table) dequeue(r *request) {
	r.stopSleeping()
	for i := range r.claims {
		c := &r.claims[i]
		c.key.queue.remove(c)
		t.markChanged(c.key)
	}
}

func (q *queue) add(c *claim) {
	q.claimCount++
	if c.borrows {
		q.borrowing.pushBack(&c.inQueue, c)
		return
	}
	if !c.request.fromPeer() {
		insertByTicket(q.local.of(c.mode), c)
		return
	}
	*q.fromPeers.of(c.mode)++
	if c.mode == wire.Permit {
		q.peerPermitClaims.pushBack(&c.inQueue, c)
	}
}

func (q *queue) remove(c *claim) {
	q.claimCount--
	if c.borrows {
		q.borrowing.remove(&c.inQueue)
		return
	}
	if !c.request.fromPeer() {
		q.local.of(c.mode).remove(&c.inQueue)
		return
	}
	*q.fromPeers.of(c.mode)--
	if c.mode == wire.Permit {
		q.peerPermitClaims.remove(&c.inQueue)
	}
}

// insertByTicket searches from both ends at once: new requests belong near the
// back, and moved or returning ones mostly near the front.
func insertByTicket(l *list[claim], c *claim) {
	ticket := c.request.ticket
	back := l.tail
	for front := l.head; back != nil && ticket.Before(back.item.request.ticket); front, back = front.next, back.prev {
		if ticket.Before(front.item.request.ticket) {
			back = front.prev
			break
		}
	}
	l.insertAfter(back, &c.inQueue, c)
}

// peerWaitsAgainst reports whether a peer's request waits in conflict with mode.
func (q *queue) peerWaitsAgainst(mode wire.Mode) bool {
	for _, queued := range modes {
		if *q.fromPeers.of(queued) > 0 && queued.QueuesBehind(mode) {
			return true
		}
	}
	return false
}

// sleep leaves r at the key of the claim that blocked it last.
func (t *table) sleep(r *request) {
	t.sleepersFor(&r.claims[r.blockedAt]).push(&r.inSleepers, r, rankOf(r.ticket))
}

func (t *table) sleepersFor(c *claim) *minHeap[request] {
	group := int(c.mode - wire.Shared)
	if c.request.fromPeer() {
		return &c.key.queue.sleepers[group+len(modes)]
	}
	if c.request.session.parent() != nil {
		if kin := t.kinOf(c); kin != nil {
			return &kin.sleepers
		}
	}
	return &c.key.queue.sleepers[group]
}

func (r *request) asleep() bool { return r.inSleepers.inHeap() }

func (r *request) stopSleeping() { r.inSleepers.leave() }

// sleepUntilGhostsLift sets aside a try that only ghosts block. It does not
// sleep at a key, because it must be refused if anything else gets in its way.
func (t *table) sleepUntilGhostsLift(try *request) {
	t.triesAwaitingGhosts.push(&try.inSleepers, try, rankOf(try.ticket))
}

// takeTriesAwaitingGhosts returns the tries that were set aside, in ticket order.
func (t *table) takeTriesAwaitingGhosts() (tries []*request) {
	for r := t.triesAwaitingGhosts.first(); r != nil; r = t.triesAwaitingGhosts.first() {
		r.stopSleeping()
		tries = append(tries, r)
	}
	return tries
}
