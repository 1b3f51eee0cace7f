package alert

import (
	"maps"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// digestSpacing is Slack's limit for an incoming webhook.
	digestSpacing = time.Second
	// digestBurst is how many messages one interval may have, so that a storm of
	// different patterns is a few messages too.
	digestBurst = 3
	// After bareAfter refusals, every other attempt leaves out the users' text.
	bareAfter = 3
	// minLifetime outlasts Alertmanager's default group_wait and group_interval,
	// so that an alert cannot end before anyone is told of it.
	minLifetime = 15 * time.Minute
)

// digestQueue folds everything unsent into one message. The first event after a
// quiet interval leaves at once, and so does news: a topic that the receiver has
// not heard of lately. Repeats wait until an interval after the last message.
type digestQueue struct {
	*reader
	interval  time.Duration
	dashboard func() string
	render    func(*digest) message

	done    uint64 // the last event that was told
	pending digest
	news    bool
	sending bool
	sent    [digestBurst]time.Time // the latest messages, oldest first
	told    map[topic]time.Time

	backOff  *backoff.ExponentialBackOff
	retryAt  time.Time
	refusals int
}

func newDigestQueue(events *reader, interval time.Duration, dashboard func() string, render func(*digest) message) *digestQueue {
	return &digestQueue{
		reader: events, interval: interval, dashboard: dashboard, render: render,
		done:    events.last,
		pending: digest{byTopic: map[topic]*group{}},
		told:    map[topic]time.Time{},
		backOff: newBackOff(),
	}
}

func (q *digestQueue) take(now time.Time) (*attempt, time.Time) {
	if q.sending {
		return nil, time.Time{}
	}
	for _, event := range q.next(0) {
		g := q.pending.add(event)
		if g != nil && q.told[g.topic].IsZero() {
			q.news = true
		}
	}
	if q.pending.events() == 0 {
		return nil, time.Time{}
	}
	if due := q.due(); now.Before(due) {
		return nil, due
	}
	d := &q.pending
	d.now, d.lifetime, d.dashboard = now, max(minLifetime, 3*q.interval), q.dashboard()
	d.bare = q.refusals >= bareAfter && (q.refusals-bareAfter)%2 == 0
	for _, g := range d.groups {
		if totals, known := q.log.Pattern(g.name); known && g.kind == deadlock {
			g.total = totals.Count
		}
	}
	q.sending = true
	return &attempt{message: q.render(d), finish: q.finish}, time.Time{}
}

func (q *digestQueue) due() time.Time {
	last := q.sent[digestBurst-1]
	due := last.Add(q.interval)
	if q.news {
		due = later(last.Add(digestSpacing), q.sent[0].Add(q.interval))
	}
	return later(due, q.retryAt)
}

func (q *digestQueue) finish(now time.Time, failed *failure) {
	q.sending = false
	if failed != nil {
		q.retryAt = now.Add(q.backOff.NextBackOff())
		if failed.mayBeTheText() {
			q.refusals++
		}
		return
	}
	q.receiver.delivered.Add(uint64(q.pending.events()))
	maps.DeleteFunc(q.told, func(_ topic, at time.Time) bool { return now.Sub(at) > 2*q.interval })
	for about := range q.pending.byTopic {
		q.told[about] = now
	}
	copy(q.sent[:], q.sent[1:])
	q.sent[digestBurst-1] = now
	q.done, q.news, q.refusals = q.last, false, 0
	q.pending = digest{byTopic: map[topic]*group{}}
	q.backOff.Reset()
}

func (q *digestQueue) cursor() uint64 { return q.done }
