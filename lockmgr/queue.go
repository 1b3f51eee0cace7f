package lockmgr

import (
	"container/heap"
	"math"

	"github.com/lockd/lockd/api/wire"
)

// queue is who waits for one key, as far as this node knows.
//
// A request that something here blocks is parked at one key that blocks it, and
// is not looked at again until that key lets it go. Whatever blocks the
// earliest request in a lot blocks the rest too, so waking reads only the top
// of each, however long the queue is.
type queue struct {
	claims int
	local  byMode[list[claim]] // in ticket order
	guests byMode[int]         // how many claims of peers' requests
	lots   [2]byMode[lot]      // of local requests, and of guests

	// watchers are the guests' permit claims. They hear when permits fall.
	watchers    list[claim]
	permitsFell bool
}

// request is a request that is waiting: either a local one, or a guest, which
// is a peer's that this node has not finished answering.
type request struct {
	id      uint64 // unique on its home
	from    wire.NodeID
	ticket  wire.Ticket
	claims  []claim
	one     [1]claim // holds claims when there is one, to save an allocation
	link    link[request]
	try     bool
	holding bool // its session holds something
	pooled  bool // some claim is a permit

	lot     *lot // where it is parked, or nil
	lotSlot int
	// cursor is the claim that blocked it last. The next search starts there,
	// so keys that free up one by one cost one pass in all.
	cursor int

	wait // zero in a guest
}

// claim is one key of a request.
type claim struct {
	key          *key
	request      *request
	link         link[claim]
	abroad       []uint32 // permits held by each peer, by its latest reply
	limit, count uint32
	mode         wire.Mode
}

var beforeAll = wire.Ticket{Time: math.MinInt64}

func (r *request) isGuest() bool { return r.session == nil }

// setClaims gives a new request its claims.
func (m *Manager) setClaims(r *request, claims []wire.Claim) {
	r.claims = r.one[:]
	if len(claims) > 1 {
		r.claims = make([]claim, len(claims))
	}
	for i, c := range claims {
		r.claims[i] = claim{key: m.use(c.Key), request: r, mode: c.Mode, limit: c.Limit, count: c.Count}
		r.pooled = r.pooled || c.Mode == wire.Permit
	}
}

// enqueue puts each claim of r in its key's queue.
func (m *Manager) enqueue(r *request) {
	for i := range r.claims {
		c := &r.claims[i]
		q := m.queueOf(c.key)
		q.claims++
		if !r.isGuest() {
			insertByTicket(q.local.of(c.mode), c)
			continue
		}
		*q.guests.of(c.mode)++
		if c.mode == wire.Permit {
			q.watchers.pushBack(&c.link, c)
		}
	}
}

// dequeue undoes enqueue.
func (m *Manager) dequeue(r *request) {
	r.unpark()
	for i := range r.claims {
		c := &r.claims[i]
		q := c.key.queue
		q.claims--
		m.touch(c.key)
		if !r.isGuest() {
			q.local.of(c.mode).remove(&c.link)
			continue
		}
		*q.guests.of(c.mode)--
		if c.mode == wire.Permit {
			q.watchers.remove(&c.link)
		}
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
	l.insertAfter(back, &c.link, c)
}

// queuedAgainst reports whether a local request earlier than ticket waits for k
// in conflict with mode.
func (k *key) queuedAgainst(ticket wire.Ticket, mode wire.Mode) bool {
	if k.queue == nil {
		return false
	}
	for _, queued := range modes {
		first := k.queue.local.of(queued).first()
		if first != nil && queueConflict(queued, mode) && first.request.ticket.Before(ticket) {
			return true
		}
	}
	return false
}

// defers reports whether this node withholds its reply on k from a peer.
func (k *key) defers(ticket wire.Ticket, mode wire.Mode) bool {
	return k.heldAgainst(nil, mode) || k.hauntedAgainst(mode) || k.queuedAgainst(ticket, mode)
}

// blocked reports whether something that this node knows of is in c's way.
func (m *Manager) blocked(c *claim) bool {
	r, k := c.request, c.key
	if r.isGuest() {
		return k.defers(r.ticket, c.mode)
	}
	return m.blockedGiven(c, &k.unsynced)
}

// blockedGiven is blocked, as if these were the only ghosts that count.
func (m *Manager) blockedGiven(c *claim, ghosts *byMode[uint32]) bool {
	r, k := c.request, c.key
	if k.heldAgainst(r.session, c.mode) || k.queuedAgainst(r.ticket, c.mode) || conflictsWith(ghosts, c.mode) {
		return true
	}
	return c.mode == wire.Permit && !r.isGuest() && !m.permitsSuffice(r.session, k, c.limit, c.count+*ghosts.of(wire.Permit), c.abroad)
}

// onlyAwaitsSync reports whether r would be free to go without durable ghosts.
func (m *Manager) onlyAwaitsSync(r *request) bool {
	for i := range r.claims {
		c := &r.claims[i]
		var short byMode[uint32]
		for mode := 0; r.isGuest() && mode < len(short); mode++ {
			short[mode] = c.key.ghosts[mode] - c.key.unsynced[mode]
		}
		if m.blockedGiven(c, &short) {
			return false
		}
	}
	return true
}

func (m *Manager) awaitSync(try *request) {
	try.lot = &m.tries
	heap.Push(try.lot, try)
}

func (m *Manager) permitsSuffice(s *session, k *key, limit, count uint32, abroad []uint32) bool {
	total := uint64(k.permits) + uint64(count)
	if own := m.holdOf(s, k); own != nil {
		total -= uint64(own.count)
	}
	for _, held := range abroad {
		total += uint64(held)
	}
	return total <= uint64(limit)
}

// obstructed reports whether some claim of r is blocked, and leaves the cursor on it.
func (m *Manager) obstructed(r *request) bool {
	for range r.claims {
		if m.blocked(&r.claims[r.cursor]) {
			return true
		}
		if r.cursor++; r.cursor == len(r.claims) {
			r.cursor = 0
		}
	}
	return false
}

// park leaves r at the claim under its cursor.
func (m *Manager) park(r *request) {
	c := &r.claims[r.cursor]
	side := 0
	if r.isGuest() {
		side = 1
	}
	r.lot = c.key.queue.lots[side].of(c.mode)
	heap.Push(r.lot, r)
	if m.mayCloseCycle(r) {
		m.Effects.Suspect()
	}
}

// mayCloseCycle reports whether anyone who holds something could be waiting for r:
// its own session, or one that is queued behind it.
func (m *Manager) mayCloseCycle(r *request) bool {
	return r.holding || r.ticket.Before(m.latestHolding)
}

func (m *Manager) noteHolding(ticket wire.Ticket, holding bool) {
	if holding && m.latestHolding.Before(ticket) {
		m.latestHolding = ticket
	}
}

func (r *request) unpark() {
	if r.lot != nil {
		heap.Remove(r.lot, r.lotSlot)
		r.lot = nil
	}
}

// wake takes up every request parked at k that k no longer blocks.
func (m *Manager) wake(k *key) {
	q := k.queue
	for side := range q.lots {
		for i := range q.lots[side] {
			for l := &q.lots[side][i]; len(*l) > 0; {
				r := (*l)[0]
				if m.blocked(&r.claims[r.cursor]) {
					break
				}
				r.unpark()
				if r.isGuest() {
					m.answerGuest(r)
				} else {
					m.advance(r)
				}
			}
		}
	}
	if q.permitsFell {
		q.permitsFell = false
		for c := range q.watchers.all() {
			if c.request.lot == nil {
				m.answerGuest(c.request)
			}
		}
	}
}

// lot is a heap of parked requests, earliest ticket first.
type lot []*request

func (l lot) Len() int           { return len(l) }
func (l lot) Less(i, j int) bool { return l[i].ticket.Before(l[j].ticket) }
func (l lot) Swap(i, j int) {
	l[i], l[j] = l[j], l[i]
	l[i].lotSlot, l[j].lotSlot = i, j
}

func (l *lot) Push(item any) {
	r := item.(*request)
	r.lotSlot = len(*l)
	*l = append(*l, r)
}

func (l *lot) Pop() any { return popLast((*[]*request)(l)) }

func popLast[T any](items *[]*T) *T {
	last := len(*items) - 1
	item := (*items)[last]
	(*items)[last] = nil
	*items = (*items)[:last]
	return item
}
