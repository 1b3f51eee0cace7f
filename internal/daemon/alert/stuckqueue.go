package alert

import (
	"maps"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// stuckQueue is Alertmanager's queue. Besides its digests, it sends the alert about each
// thing that is stuck again for as long as that lasts, and then resolves it.
type stuckQueue struct {
	*digestQueue
	watch *stuckWatch

	firing     map[stuckTopic]*firingAlert
	refreshing bool
	refreshed  time.Time
	looked     *look // the latest that refresh has seen
	// bare leaves out the users' text, which may be why a message was refused.
	bare bool
}

// stuckTopic is what one alert is about. Sessions of one name share it.
type stuckTopic struct {
	kind wire.StuckKind
	name string
}

// firingAlert is an alert that Alertmanager may have.
type firingAlert struct {
	latest *wire.Stuck
	since  wire.Instant
	seen   time.Time // when it was last known to be stuck
	missed int       // by how many looks since
	// inherited tells that only an earlier detector saw it. It may be resolved, but not raised.
	inherited bool
}

func newStuckQueue(digests *digestQueue, watch *stuckWatch) *stuckQueue {
	q := &stuckQueue{digestQueue: digests, watch: watch, firing: map[stuckTopic]*firingAlert{}}
	// What an earlier detector raised may have ended since, and is then this one's to resolve.
	events, _ := q.log.Since(0, 0)
	for _, event := range slices.Backward(events) {
		if event.Stuck != nil && event.ID <= q.done && len(q.firing) < maxGroups {
			q.note(event.Stuck, time.Now()).inherited = true
		}
	}
	return q
}

func (q *stuckQueue) note(stuck *wire.Stuck, seen time.Time) *firingAlert {
	about := stuckTopic{stuck.Kind, stuck.Name}
	if about.kind == "" {
		about.kind = wire.StuckHolder
	}
	alert := q.firing[about]
	if alert == nil {
		alert = &firingAlert{latest: stuck, since: stuck.Time}
		q.firing[about] = alert
	}
	alert.seen, alert.missed, alert.inherited = later(alert.seen, seen), 0, false
	if stuck.Time > alert.latest.Time {
		alert.latest = stuck
	}
	return alert
}

// take sends one message at a time, so that none can overtake one that resolves it.
func (q *stuckQueue) take(now time.Time) (*attempt, time.Time) {
	if q.refreshing || q.sending {
		return nil, time.Time{}
	}
	next, due := q.digestQueue.take(now)
	if next != nil {
		for _, g := range q.pending.groups {
			if g.latest.Stuck != nil {
				q.note(g.latest.Stuck, now)
			}
		}
		return next, due
	}
	latest := q.watch.latest.Load()
	if latest == nil || now.Sub(q.refreshed) < q.watch.every {
		return nil, due // its sender asks again within commitEvery
	}
	return q.refresh(now, latest), due
}

// refresh returns the attempt that brings Alertmanager up to date with a look, or nil.
func (q *stuckQueue) refresh(now time.Time, latest *look) *attempt {
	for i := range latest.stuck {
		q.note(&latest.stuck[i], latest.at)
	}
	if len(q.firing) == 0 {
		return nil
	}
	q.refreshed = now
	d := &digest{now: now, lifetime: max(minLifetime, 3*q.interval), dashboard: q.dashboard(), bare: q.bare}
	listed, over := latest.count(), map[stuckTopic]bool{}
	var resolved, lasting []postableAlert
	for about, firing := range q.firing {
		alert := q.receiver.stuckAlert(d, about.kind, firing)
		// It takes two looks, since a waiter that polls is missing from some. A full list may
		// leave out what is still stuck.
		if latest != q.looked && latest.at.After(firing.seen) {
			firing.missed++
		}
		if firing.missed >= 2 && (listed[about.kind] < waitgraph.MaxStuck || len(q.firing)-len(over) > maxFiring) {
			alert.EndsAt, over[about] = wire.At(now), true
			resolved = append(resolved, alert)
		} else if !firing.inherited {
			lasting = append(lasting, alert)
		}
	}
	q.looked = latest
	if len(resolved)+len(lasting) == 0 {
		return nil
	}
	q.refreshing = true
	finish := func(_ time.Time, failed *failure) {
		q.refreshing, q.bare = false, failed != nil && !d.bare && failed.mayBeTheText()
		// An Alertmanager that has taken nothing for a lifetime has ended them by itself.
		maps.DeleteFunc(q.firing, func(about stuckTopic, firing *firingAlert) bool {
			return over[about] && (failed == nil || now.Sub(firing.seen) > d.lifetime)
		})
	}
	// Bare alerts of one kind share their labels, and the last one counts.
	return &attempt{message: jsonMessage(append(resolved, lasting...)), finish: finish}
}

// maxFiring bounds the alerts that are kept up although a full list does not show them.
const maxFiring = 1000

func (r *receiver) stuckAlert(d *digest, kind wire.StuckKind, firing *firingAlert) postableAlert {
	event := wire.Event{Stuck: firing.latest}
	g := &group{topic: topicOf(event), latest: event}
	alert := r.newAlert(d, firing.since)
	alert.GeneratorURL = d.link(g)
	if kind == wire.StuckHolder {
		alert.describeStuck(g, d.bare)
		return alert
	}
	alert.describeSuspected(g, d.bare)
	if kind == wire.StuckDeadlock {
		alert.Labels["alertname"] = "LockdUnbrokenDeadlock"
	}
	return alert
}
