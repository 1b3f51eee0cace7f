package lockmgr

import (
	"cmp"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// awaitKeptFor is how long a declared wait outlasts a poll, for the next to find it.
const awaitKeptFor = wire.Duration(2 * time.Second)

var (
	errTooManyAwaits = limitProblem("awaits",
		"the session has reached its limit of %d declared waits; end some", wire.MaxAwaits)
	errAwaitTakenOver = wire.Problemf(wire.CodeSuperseded,
		"a newer await for the same call took over this wait; use its answer")
)

// awaits keeps the waits that sessions declare. They are not journalled: a client
// whose home is lost declares its wait again at the next.
type awaits struct {
	clock    *clock
	memory   *memory
	limits   *limiter
	effects  Effects
	sessions *sessions
	lastID   *uint64 // shared with requests

	byCall     countedMap[awaitedCall, *await]
	byID       countedMap[uint64, *await]
	byCaller   countedMap[Caller, *await]
	byConn     countedMap[Conn, *list[await]]
	byAge      list[await]
	byDeadline minHeap[await] // of its poll, or without one, of the wait
}

type awaitedCall struct {
	session *session
	call    string
}

// await is one declared wait, or a checkout. It lasts from poll to poll.
type await struct {
	awaitedCall
	id        uint64
	hash      waitgraph.CallHash
	what      string
	site      *text
	use       *waitgraph.ConnectionUse // nil for a call
	uncertain bool
	since     wire.Instant

	caller Caller // of its poll, while inConn is listed

	// A stamp of the detector's is first asked, then told to the client by the end
	// of a poll, and then affirmed by the next poll.
	asked, told, affirmed uint64
	toldAt                wire.Instant

	ofSession, byAge, inConn entry[await]
	inDeadlines              heapEntry[await]
}

func (w *await) hasPoll() bool { return w.inConn.listed() }

func (w *await) isCheckout() bool { return w.use != nil && w.use.Kind == wire.AwaitCheckout }

// says reports whether a poll declares the same as w.
func (w *await) says(declared *wire.Await) bool {
	use := waitgraph.UseOf(declared)
	return use == w.use || use != nil && w.use != nil && *use == *w.use
}

// mayCloseCycle reports whether w, which is news, could be the last part of a cycle.
func (w *await) mayCloseCycle() bool {
	if s := w.session; w.isCheckout() {
		return s.request != nil || s.waitsForOthers()
	}
	return w.session.mayBeAwaited()
}

// describe tells people what w waits for.
func (w *await) describe() string {
	switch {
	case w.use == nil:
		return w.what
	case w.use.Kind == wire.AwaitStatement:
		return "a statement"
	}
	return "a connection to " + cmp.Or(w.what, "a database")
}

// declare takes an OpAwait.
func (as *awaits) declare(s *session, call *wire.Call, poll pendingCall) {
	w := as.byCall.get(awaitedCall{s, call.Await.Call})
	if call.Wait == 0 {
		if w != nil {
			as.end(w, nil)
		}
		as.sessions.answerUnchanged(s, poll.caller, wire.Answer{})
		return
	}
	if w != nil && !w.says(call.Await) { // what was affirmed of the old is no proof of the new
		as.end(w, errAwaitTakenOver)
		w = nil
	}
	if problem := as.check(s, w, call.Await.Kind); problem != nil {
		as.sessions.answerUnchanged(s, poll.caller, wire.Answer{Problem: problem})
		return
	}
	news := w == nil || w.uncertain && !call.Await.Uncertain
	if w == nil {
		w = as.add(s, call.Await)
	}
	if texts := as.sessions.table.texts; call.Site != "" {
		texts.release(w.site)
		w.site = texts.use(call.Site)
	}
	w.uncertain = call.Await.Uncertain
	if w.caller == poll.caller {
		as.dropPoll(w)
	}
	as.answerPoll(w, errAwaitTakenOver)
	as.setPoll(w, poll)
	affirmed := w.affirm(poll)
	if affirmed || news && w.mayCloseCycle() {
		as.effects.Suspect() //plant:skip declared-wait-triggers-no-round
	}
	as.tell(w)
}

// check refuses a poll for w, which is nil if the wait is new.
func (as *awaits) check(s *session, w *await, kind wire.AwaitKind) *wire.Problem {
	switch {
	case s.abort != nil && kind != wire.AwaitCheckout:
		return s.whyAborted().problem(s.abort.codeOfWaits())
	case w != nil:
		return nil
	case s.awaitCount >= wire.MaxAwaits:
		return errTooManyAwaits
	}
	as.sessions.table.dropTokensForMemory()
	return as.limits.checkMemory(s.account)
}

func (as *awaits) add(s *session, declared *wire.Await) *await {
	*as.lastID++
	w := &await{
		awaitedCall: awaitedCall{s, declared.Call}, id: *as.lastID,
		hash: waitgraph.HashCall(declared.Call), what: declared.What, use: waitgraph.UseOf(declared), since: as.clock.now,
	}
	as.byCall.set(w.awaitedCall, w)
	as.byID.set(w.id, w)
	as.byAge.pushBack(&w.byAge, w)
	s.awaits.pushBack(&w.ofSession, w)
	s.awaitCount++
	if w.isCheckout() {
		s.checkoutCount++
	}
	as.memory.used += w.bytes()
	s.account.Bytes += w.bytes()
	return w
}

// end ends w, and answers its poll with problem, which may be nil.
func (as *awaits) end(w *await, problem *wire.Problem) {
	as.answerPoll(w, problem)
	w.inDeadlines.leave()
	as.byCall.delete(w.awaitedCall)
	as.byID.delete(w.id)
	as.byAge.remove(&w.byAge)
	w.session.awaits.remove(&w.ofSession)
	w.session.awaitCount--
	if w.isCheckout() {
		w.session.checkoutCount--
	}
	as.memory.used -= w.bytes()
	w.session.account.Bytes -= w.bytes()
	as.sessions.table.texts.release(w.site)
}

func (as *awaits) endAll(s *session, problem *wire.Problem) {
	for w := range s.awaits.all() {
		as.end(w, problem)
	}
}

// endWaits is endAll for an abort. Checkouts stay, as holds do, so that a victim's
// connections are not taken for strangers in the same deadlock.
func (as *awaits) endWaits(s *session, problem *wire.Problem) {
	for w := range s.awaits.all() {
		if !w.isCheckout() {
			as.end(w, problem)
		}
	}
}

// abandon ends w without an answer.
func (as *awaits) abandon(w *await) {
	as.dropPoll(w)
	as.end(w, nil)
}

func (as *awaits) setPoll(w *await, poll pendingCall) {
	conn := poll.caller.Connection()
	if as.byConn.get(conn) == nil {
		as.byConn.set(conn, new(list[await]))
	}
	w.caller = poll.caller
	as.byConn.get(conn).pushBack(&w.inConn, w)
	as.byCaller.set(w.caller, w)
	as.setDeadline(w, poll.deadline)
}

// dropPoll forgets the poll of w, if it has one.
func (as *awaits) dropPoll(w *await) {
	if !w.hasPoll() {
		return
	}
	conn := w.caller.Connection()
	same := as.byConn.get(conn)
	same.remove(&w.inConn)
	if same.empty() {
		as.byConn.delete(conn)
	}
	as.byCaller.delete(w.caller)
	as.setDeadline(w, as.clock.now.Add(awaitKeptFor))
}

// answerPoll ends the poll of w, if it has one.
func (as *awaits) answerPoll(w *await, problem *wire.Problem) {
	if w.hasPoll() {
		as.sessions.answerUnchanged(w.session, w.caller, wire.Answer{Problem: problem})
		as.dropPoll(w)
	}
}

func (as *awaits) setDeadline(w *await, deadline wire.Instant) {
	w.inDeadlines.leave()
	as.byDeadline.push(&w.inDeadlines, w, rankAt(deadline))
}

func (as *awaits) deadline() wire.Instant {
	if w := as.byDeadline.first(); w != nil {
		return wire.Instant(w.inDeadlines.rank.Time)
	}
	return Never
}

// endOverdue answers the polls that have run out, and ends the waits to which no
// poll has come back.
func (as *awaits) endOverdue() {
	for as.deadline() <= as.clock.now {
		if w := as.byDeadline.first(); w.hasPoll() {
			as.answerPoll(w, nil)
		} else {
			as.end(w, nil)
		}
	}
}

func (as *awaits) hangup(caller Caller) {
	if w := as.byCaller.get(caller); w != nil {
		as.abandon(w)
	}
}

func (as *awaits) disconnect(conn Conn) {
	for same := as.byConn.get(conn); same != nil && !same.empty(); {
		as.abandon(same.first())
	}
}

// find returns the declared wait that ref names, or nil.
func (as *awaits) find(ref waitgraph.WaitRef) *await {
	if w := as.byID.get(ref.Wait); w != nil && w.session.id == ref.Session {
		return w
	}
	return nil
}

func (as *awaits) confirm(c waitgraph.Confirmation) {
	w := as.find(waitgraph.WaitRef{Session: c.Session, Wait: c.Wait})
	if w != nil && c.Stamp != w.told && c.Stamp != w.affirmed {
		w.asked = c.Stamp
		as.tell(w)
	}
}

// tell ends the poll of w if a stamp has been asked for.
func (as *awaits) tell(w *await) {
	if w.asked == 0 || !w.hasPoll() {
		return
	}
	w.asked, w.told, w.toldAt = 0, w.asked, as.clock.now
	as.answerPoll(w, nil)
}

// affirm takes a poll as proof that the wait has lasted since its stamp was told,
// and reports whether it was. A copy of an earlier poll is no proof, so it is told
// the stamp in its turn.
func (w *await) affirm(poll pendingCall) bool {
	if w.told == 0 {
		return false
	}
	told := w.told
	w.told = 0
	isCopy := poll.flags&wire.Repeated != 0 || poll.arrived < w.toldAt //plant:false copy-of-a-poll-affirms
	if isCopy {
		w.asked = cmp.Or(w.asked, told)
		return false
	}
	w.affirmed = told
	return true
}
