package alert

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// maxInFlight keeps one hanging request from holding up the alerts behind it.
	maxInFlight = 8
	// After downAfter failures in a row a receiver counts as down, and gets one
	// attempt per firstRetry however many alerts are waiting.
	downAfter  = 8
	firstRetry = time.Second
	lastRetry  = 30 * time.Second
	// commitEvery batches the records of a cursor, which share Raft with verdicts.
	commitEvery = 250 * time.Millisecond
	// complainEvery bounds what a failing receiver writes to the log.
	complainEvery = time.Minute
)

// queue decides what a receiver is sent. Only its courier's loop calls it.
type queue interface {
	// take returns an attempt to make now. Failing that it returns when there
	// will be one, or the zero time if that takes a new event or an answer.
	take(now time.Time) (*attempt, time.Time)
	// cursor returns the event up to which nothing is owed.
	cursor() uint64
}

// attempt is one request. settle tells its queue how it went.
type attempt struct {
	message message
	settle  func(now time.Time, failed *failure)
	failed  *failure
}

// courier serves one receiver for one term.
type courier struct {
	*receiver
	alerter *Alerter
	logger  *slog.Logger
	queue   queue

	requests   sync.WaitGroup
	answers    chan *attempt
	inFlight   int
	streak     int       // failures since the last success
	notBefore  time.Time // when the next attempt may start
	complained time.Time
	gone       bool
}

func (a *Alerter) newCourier(r *receiver) *courier {
	c := &courier{
		receiver: r,
		alerter:  a,
		logger:   a.config.Logger.With("receiver", r.name),
		answers:  make(chan *attempt, maxInFlight),
	}
	events := &reader{log: a.node.History(), receiver: r, logger: c.logger, last: a.cursor(r)}
	switch r.kind {
	case webhook:
		c.queue = newEventQueue(events)
	case slack:
		c.queue = newDigestQueue(events, a.config.GroupInterval, a.dashboard, slackMessage)
	case alertmanager:
		c.queue = newDigestQueue(events, a.config.GroupInterval, a.dashboard, r.alertmanagerMessage)
	}
	return c
}

func (c *courier) run(ctx context.Context) {
	defer c.requests.Wait()
	// A new receiver's cursor comes first. Until it is committed, the next
	// detector would take the receiver for new again, and skip what it is owed.
	c.record(ctx, c.queue.cursor())
	cursors := make(chan uint64)
	c.requests.Go(func() { c.commit(ctx, cursors) })
	commitTick := time.NewTicker(commitEvery)
	defer commitTick.Stop()
	for ctx.Err() == nil {
		changed := c.alerter.node.History().Changed()
		var wake <-chan time.Time
		if at := c.launch(ctx); !at.IsZero() {
			wake = time.After(time.Until(at))
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-wake:
		case answered := <-c.answers:
			if ctx.Err() == nil { // the end of the term is not the receiver's failure
				c.settle(answered)
			}
		case <-commitTick.C:
			select {
			case cursors <- c.queue.cursor():
			default: // the last commit is still under way
			}
		}
	}
}

// launch starts what may start now, and returns when to try again.
func (c *courier) launch(ctx context.Context) time.Time {
	for c.inFlight < maxInFlight && !c.gone {
		now := time.Now()
		if now.Before(c.notBefore) {
			return c.notBefore
		}
		next, at := c.queue.take(now)
		if next == nil {
			return at
		}
		if c.streak >= downAfter {
			c.notBefore = now.Add(firstRetry)
		}
		c.inFlight++
		c.requests.Go(func() {
			next.failed = c.post(ctx, c.alerter.client, next.message)
			c.answers <- next
		})
	}
	return time.Time{}
}

func (c *courier) settle(answered *attempt) {
	now, failed := time.Now(), answered.failed
	c.inFlight--
	answered.settle(now, failed)
	if failed == nil {
		if c.streak >= downAfter {
			c.logger.Info("alert receiver is back")
			c.notBefore = now
		}
		c.streak = 0
		return
	}
	c.failures.Add(1)
	c.streak++
	c.notBefore = later(c.notBefore, now.Add(failed.retryAfter))
	switch {
	case failed.status == http.StatusGone:
		c.gone = true
		c.logger.Error("alert receiver answered 410 Gone, and gets nothing more from this detector: remove it from the configuration")
	case now.Sub(c.complained) >= complainEvery:
		c.complained = now
		c.logger.Warn("alert not delivered; it will be tried again", "cause", failed.cause)
	}
}

func (c *courier) commit(ctx context.Context, cursors <-chan uint64) {
	for {
		select {
		case <-ctx.Done():
			return
		case id := <-cursors:
			c.record(ctx, id)
		}
	}
}

// record commits a cursor that is news. One that fails is not retried, since the
// next tick brings another.
func (c *courier) record(ctx context.Context, id uint64) {
	node := c.alerter.node
	if old, known := node.History().Delivered(c.name); known && old >= id {
		return
	}
	if err := node.RecordDelivery(ctx, c.name, id); err != nil {
		c.logger.Debug("delivery not recorded", "err", err)
	}
}

func newBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: firstRetry, Multiplier: 2, RandomizationFactor: 0.1, MaxInterval: lastRetry}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
