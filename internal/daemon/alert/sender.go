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
	// logEvery bounds what a failing receiver writes to the log.
	logEvery = time.Minute
)

// queue decides what a receiver is sent. Only its sender's loop calls it.
type queue interface {
	// take returns an attempt to make now. Failing that it returns when there
	// will be one, or the zero time if that takes a new event or an answer.
	take(now time.Time) (*attempt, time.Time)
	// cursor returns the event up to which everything is delivered or dropped.
	cursor() uint64
}

// attempt is one request. finish tells its queue how it went.
type attempt struct {
	message message
	finish  func(now time.Time, failed *failure)
	failed  *failure
}

// sender serves one receiver for one term.
type sender struct {
	*receiver
	alerter *Alerter
	logger  *slog.Logger
	queue   queue

	requests      sync.WaitGroup
	answers       chan *attempt
	inFlight      int
	failuresInRow int       // failures since the last success
	notBefore     time.Time // when the next attempt may start
	loggedAt      time.Time
	gone          bool
}

func (a *Alerter) newSender(r *receiver) *sender {
	s := &sender{
		receiver: r,
		alerter:  a,
		logger:   a.config.Logger.With("receiver", r.name),
		answers:  make(chan *attempt, maxInFlight),
	}
	events := &reader{log: a.node.History(), receiver: r, logger: s.logger, last: a.cursor(r)}
	switch r.kind {
	case webhook:
		s.queue = newEventQueue(events)
	case slack:
		s.queue = newDigestQueue(events, a.config.GroupInterval, a.dashboard, slackMessage)
	case alertmanager:
		s.queue = newStuckQueue(newDigestQueue(events, a.config.GroupInterval, a.dashboard, r.alertmanagerMessage), a.watch)
	}
	return s
}

func (s *sender) run(ctx context.Context) {
	defer s.requests.Wait()
	// A new receiver's cursor comes first. Until it is committed, the next
	// detector would take the receiver for new again, and skip its alerts.
	s.record(ctx, s.queue.cursor())
	cursors := make(chan uint64)
	s.requests.Go(func() { s.commit(ctx, cursors) })
	commitTick := time.NewTicker(commitEvery)
	defer commitTick.Stop()
	for ctx.Err() == nil {
		changed := s.alerter.node.History().Changed()
		var wake <-chan time.Time
		at := s.startAttempts(ctx)
		if !at.IsZero() {
			wake = time.After(time.Until(at))
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-wake:
		case answered := <-s.answers:
			if ctx.Err() == nil { // the end of the term is not the receiver's failure
				s.handleAnswer(answered)
			}
		case <-commitTick.C:
			select {
			case cursors <- s.queue.cursor():
			default: // the last commit is still under way
			}
		}
	}
}

// startAttempts starts what may start now, and returns when to try again.
func (s *sender) startAttempts(ctx context.Context) time.Time {
	for s.inFlight < maxInFlight && !s.gone {
		now := time.Now()
		if now.Before(s.notBefore) {
			return s.notBefore
		}
		next, at := s.queue.take(now)
		if next == nil {
			return at
		}
		if s.failuresInRow >= downAfter {
			s.notBefore = now.Add(firstRetry)
		}
		s.inFlight++
		s.requests.Go(func() {
			next.failed = s.post(ctx, s.alerter.client, next.message)
			s.answers <- next
		})
	}
	return time.Time{}
}

func (s *sender) handleAnswer(answered *attempt) {
	now, failed := time.Now(), answered.failed
	s.inFlight--
	answered.finish(now, failed)
	if failed == nil {
		if s.failuresInRow >= downAfter {
			s.logger.Info("alert receiver is back")
			s.notBefore = now
		}
		s.failuresInRow = 0
		return
	}
	s.failures.Add(1)
	s.failuresInRow++
	s.notBefore = later(s.notBefore, now.Add(failed.retryAfter))
	switch {
	case failed.status == http.StatusGone:
		s.gone = true
		s.logger.Error("alert receiver answered 410 Gone, and gets nothing more from this detector: remove it from the configuration")
	case now.Sub(s.loggedAt) >= logEvery:
		s.loggedAt = now
		s.logger.Warn("alert not delivered; it will be tried again", "cause", failed.cause)
	}
}

func (s *sender) commit(ctx context.Context, cursors <-chan uint64) {
	for {
		select {
		case <-ctx.Done():
			return
		case id := <-cursors:
			s.record(ctx, id)
		}
	}
}

// record commits a cursor that has moved. One that fails is not retried, since the
// next tick brings another.
func (s *sender) record(ctx context.Context, id uint64) {
	node := s.alerter.node
	if old, known := node.History().Delivered(s.name); known && old >= id {
		return
	}
	if err := node.RecordDelivery(ctx, s.name, id); err != nil {
		s.logger.Debug("delivery not recorded", "err", err)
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
