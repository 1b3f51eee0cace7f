package alert

import (
	"net/http"
	"slices"
	"sort"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lockd/lockd/api/wire"
)

// maxRefusals is how often an event may fail, with others accepted in between,
// before it is dropped. A receiver that accepts nothing
// is down, and its events wait for as long as the history keeps them.
const maxRefusals = 30

// eventQueue gives a message for each event. One that fails is retried later, so
// an event that the receiver refuses holds up the cursor but no other event.
type eventQueue struct {
	*reader
	sending  map[uint64]bool
	retries  []*delivery // by due time
	accepted uint64      // successes so far
}

// delivery is an event that is yet to be accepted. It holds the id alone, so
// that the history's limits bound a dead receiver's memory too.
type delivery struct {
	event    uint64
	due      time.Time
	backOff  *backoff.ExponentialBackOff
	accepted uint64 // the queue's count at the last failure
	refusals int
	tooLarge bool
}

func newEventQueue(events *reader) *eventQueue {
	return &eventQueue{reader: events, sending: map[uint64]bool{}}
}

func (q *eventQueue) take(now time.Time) (*attempt, time.Time) {
	fresh := q.next(1)
	if fresh != nil {
		return q.start(&delivery{event: fresh[0].ID, backOff: newBackOff(), accepted: q.accepted}, fresh[0], now), time.Time{}
	}
	for len(q.retries) > 0 {
		p := q.retries[0]
		if now.Before(p.due) {
			return nil, p.due
		}
		q.retries = q.retries[1:]
		if events, gap := q.log.Since(p.event-1, 1); !gap {
			return q.start(p, events[0], now), time.Time{}
		}
		q.countLost(1)
	}
	return nil, time.Time{}
}

func (q *eventQueue) start(p *delivery, event wire.Event, now time.Time) *attempt {
	if p.tooLarge {
		event = abridge(event)
	}
	q.sending[p.event] = true
	return &attempt{
		message: webhookMessage(event, q.receiver.signers, now),
		finish:  func(now time.Time, failed *failure) { q.finish(p, now, failed) },
	}
}

func (q *eventQueue) finish(p *delivery, now time.Time, failed *failure) {
	delete(q.sending, p.event)
	if failed == nil {
		q.accepted++
		q.receiver.delivered.Add(1)
		return
	}
	if q.accepted > p.accepted {
		p.accepted = q.accepted
		p.refusals++
	}
	if p.refusals >= maxRefusals {
		q.receiver.dropped.Add(1)
		q.logger.Error("alert dropped: the receiver accepts others but never this one", "event", p.event, "cause", failed.cause)
		return
	}
	p.tooLarge = p.tooLarge || failed.status == http.StatusRequestEntityTooLarge
	p.due = now.Add(p.backOff.NextBackOff())
	place := sort.Search(len(q.retries), func(i int) bool { return q.retries[i].due.After(p.due) })
	q.retries = slices.Insert(q.retries, place, p)
}

// cursor also forgets retries of events that left the history, which bounds them.
func (q *eventQueue) cursor() uint64 {
	dropped, before := q.log.Dropped(), len(q.retries)
	q.retries = slices.DeleteFunc(q.retries, func(p *delivery) bool { return p.event <= dropped })
	if lost := before - len(q.retries); lost > 0 {
		q.countLost(uint64(lost))
	}
	done := q.last
	for event := range q.sending {
		done = min(done, event-1)
	}
	for _, p := range q.retries {
		done = min(done, p.event-1)
	}
	return done
}
