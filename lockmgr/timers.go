package lockmgr

import "github.com/lockd/lockd/api/wire"

// timers end holds that linger, and sessions that reach their AtMost. Unlike leases,
// they run on the node's clock, and do not stand still between views.
type timers struct {
	memory *memory
	byID   countedMap[timerID, *timer]
	byTime minHeap[timer]
}

// timerID names what a timer ends: one hold of a session, or with no hold, the session.
type timerID struct {
	session *session
	hold    *hold
}

type timer struct {
	timerID
	inHeap heapEntry[timer]
}

// set starts a timer, or moves it.
func (ts *timers) set(id timerID, at wire.Instant) {
	ts.cancel(id)
	t := &timer{timerID: id}
	ts.byID.set(id, t)
	ts.byTime.push(&t.inHeap, t, rankAt(at))
	ts.memory.used += timerBytes
}

func (ts *timers) cancel(id timerID) {
	if t := ts.byID.get(id); t != nil {
		t.inHeap.leave()
		ts.byID.delete(id)
		ts.memory.used -= timerBytes
	}
}

// deadline returns when the first timer is due.
func (ts *timers) deadline() wire.Instant {
	if len(ts.byTime) == 0 {
		return Never
	}
	return wire.Instant(ts.byTime[0].rank.Time)
}
