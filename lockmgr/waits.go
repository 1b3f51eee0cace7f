package lockmgr

import (
	"iter"

	"github.com/lockd/lockd/api/wire"
)

// waits is this node's own waiting requests, in the orders that they are needed in.
type waits struct {
	memory     *memory
	byAge      list[request]
	byConn     countedMap[Conn, *list[request]]
	byDeadline minHeap[request] // has no tries: they end by themselves
	claimCount int
	freeLists  freeList[list[request]]
}

// wait is the part of a local request that peers do not see.
type wait struct {
	session  *session
	asked    []wire.Claim // as the client gave them
	needed   []wire.Claim // those that the session does not hold strongly enough
	forPeers []wire.Claim // those of needed that do not borrow
	borrows  bool         // some claim does
	awaited  peerSet      // whose reply it lacks
	sentTo   peerSet      // under its present id
	// byToken means that tokens stood in for every reply when it began, and that it
	// still has the ticket that they gave it.
	byToken bool
	// waitID stays the same when a long poll comes back for its place. The
	// request's id cannot: a reply to the poll before might still be on its way.
	waitID uint64
	since  wire.Instant
	site   *text

	call        pendingCall
	sameConn    *list[request]
	inConn      entry[request]
	inDeadlines heapEntry[request]
}

// pendingCall is an acquire or an await that has not been answered.
type pendingCall struct {
	caller   Caller
	arrived  wire.Instant
	deadline wire.Instant
	flags    wire.Flags
	identity uint64
}

// identityOf returns a number that only the copies of one call share, or 0. That is
// its seq, or else the ID that its first node gave it to forward it.
func identityOf(caller Caller, call *wire.Call) uint64 {
	if call.Seq == 0 && (caller.Node != 0 || call.Flags&wire.Repeated != 0) {
		return call.ID
	}
	return call.Seq
}

func newWaits(memory *memory) waits {
	return waits{memory: memory, byConn: newCountedMap[Conn, *list[request]](memory)}
}

func (w *waits) add(r *request) {
	w.byAge.pushBack(&r.byAge, r)
	w.claimCount += len(r.claims)
	w.attachCall(r)
}

func (w *waits) remove(r *request) {
	w.detachCall(r)
	w.claimCount -= len(r.claims)
	w.byAge.remove(&r.byAge)
}

// replaceCall makes another call for the same claims the one that r will answer.
func (w *waits) replaceCall(r *request, asked []wire.Claim, call pendingCall) {
	w.detachCall(r)
	r.asked, r.call = asked, call
	w.attachCall(r)
}

func (w *waits) attachCall(r *request) {
	conn := r.call.caller.Connection()
	r.sameConn = w.byConn.get(conn)
	if r.sameConn == nil {
		r.sameConn = w.freeLists.take()
		w.byConn.set(conn, r.sameConn)
	}
	r.sameConn.pushBack(&r.inConn, r)
	if !r.try {
		w.byDeadline.push(&r.inDeadlines, r, rankAt(r.call.deadline))
	}
	w.memory.used += r.wait.bytes()
	r.session.account.countWait(r, 1)
}

func (w *waits) detachCall(r *request) {
	w.memory.used -= r.wait.bytes()
	r.session.account.countWait(r, -1)
	r.inDeadlines.leave()
	r.sameConn.remove(&r.inConn)
	if r.sameConn.empty() {
		w.byConn.delete(r.call.caller.Connection())
		w.freeLists.put(r.sameConn)
	}
}

// all yields the requests, oldest first. The loop may remove the one it was given.
func (w *waits) all() iter.Seq[*request] { return w.byAge.all() }

// firstOn returns a request whose caller is on conn, or nil.
func (w *waits) firstOn(conn Conn) *request {
	if same := w.byConn.get(conn); same != nil {
		return same.first()
	}
	return nil
}

// deadline returns when the first wait runs out.
func (w *waits) deadline() wire.Instant {
	if r := w.byDeadline.first(); r != nil {
		return r.call.deadline
	}
	return Never
}
