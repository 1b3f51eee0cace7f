package client

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

const (
	// suspectAfter is how long an uncertain wait lasts before lockd is told of it.
	// It can lead only to a report, so there is no hurry.
	suspectAfter = 100 * time.Millisecond
	// redeclareAfter is the pause after a refusal, such as at the limit of waits.
	redeclareAfter = time.Second
)

// declaration tells lockd of one wait, by a long poll, for as long as it lasts.
type declaration struct {
	wait
	poll *call // the one that is unanswered, if any
	// speaker is the session that the home has the wait from, if any.
	speaker *Session
	// relay stands in for work that has no session, so that a chain of calls can
	// pass through a service that takes no lock.
	relay *Session
}

// keep returns when lasts ends. Each poll is sent only after a fresh look at the
// wait, which is what lets the detector take it as a confirmation.
func (d *declaration) keep(lasts context.Context) {
	defer func() {
		d.moveTo(nil)
		d.closeRelay(lasts)
	}()
	if s := d.owner.nearestOpen(); d.what != wire.WhatAwait && s != nil && s.family.hasLost() {
		return // a victim's calls to undo its work are not to be cancelled
	}
	for lasts.Err() == nil && !d.owner.ended.Load() {
		if d.relay != nil && d.relay.Err() != nil {
			d.closeRelay(lasts)
		}
		waiter, certain, changed := d.waiter()
		var s *Session
		if certain || time.Since(d.since) >= suspectAfter {
			s = waiter.nearestOpen()
			if s == nil && waiter.serves != "" && d.relay == nil {
				d.openRelay(lasts, waiter)
				continue
			}
			if s == nil {
				s = d.relay
			}
		}
		d.moveTo(s)
		var answered <-chan struct{}
		if s != nil {
			d.send(!certain)
			answered = d.poll.done
		}
		// The work may yet open a session of its own, which must take over.
		var look <-chan time.Time
		if s == nil || s != waiter.session {
			look = time.After(suspectAfter)
		}
		select {
		case <-lasts.Done():
		case <-changed:
		case <-look:
		case <-answered:
			if !d.answered(lasts, changed) {
				return
			}
		}
	}
}

// waiter returns the work that waits now, whether that is certain, and a channel
// that is closed when either may have changed.
func (d *declaration) waiter() (_ *work, certain bool, changed <-chan struct{}) {
	if d.group == nil {
		return d.owner, d.certain, nil
	}
	w, changed := d.group.waiter()
	if w == nil {
		return d.owner, false, changed
	}
	return w, true, changed
}

func (d *declaration) openRelay(lasts context.Context, waiter *work) {
	s := &Session{client: waiter.client}
	s.spec = wire.SessionSpec{Name: programName, TTL: wire.DefaultTTL, Serves: waiter.serves}
	if waiter.session != nil && waiter.session.spec.Name != "" {
		s.spec.Name = waiter.session.spec.Name
	}
	var err error
	d.relay, err = s.establish(lasts)
	if err != nil {
		pause(lasts, nil)
	}
}

func (d *declaration) closeRelay(lasts context.Context) {
	if d.relay != nil {
		_ = d.relay.Close(lasts) // it goes on in the background
		d.relay = nil
	}
}

// answered handles the poll's answer, and reports whether to go on.
func (d *declaration) answered(lasts context.Context, changed <-chan struct{}) bool {
	err := d.poll.err
	d.poll = nil
	if err == nil {
		return true
	}
	if _, certain, _ := d.waiter(); certain && errors.Is(err, ErrDeadlock) {
		d.speaker.family.interrupt(err)
		if lasts.Err() == nil {
			d.cancel(err)
		}
		return false
	}
	pause(lasts, changed)
	return true
}

func pause(lasts context.Context, changed <-chan struct{}) {
	select {
	case <-lasts.Done():
	case <-changed:
	case <-time.After(redeclareAfter):
	}
}

// moveTo makes s the speaker, and ends the wait of the one before.
func (d *declaration) moveTo(s *Session) {
	if old := d.speaker; old != nil && old != s {
		old.client.mu.Lock()
		defer old.client.mu.Unlock()
		d.replacePoll(true, 0)
		d.poll = nil
	}
	d.speaker = s
}

// send sends a poll, unless the same is unanswered.
func (d *declaration) send(uncertain bool) {
	if d.poll != nil && d.poll.declared.Uncertain == uncertain {
		return
	}
	if d.what == wire.WhatAwait && d.group != nil {
		d.site = d.group.awaitSite()
	}
	s := d.speaker
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	s.family.mayLoseUnheard = s.family.mayLoseUnheard || !uncertain
	d.replacePoll(uncertain, wire.DefaultWait.Std())
}

func (d *declaration) replacePoll(uncertain bool, wait time.Duration) {
	if d.poll != nil {
		d.poll.resolve(nil) // so that it is not sent again
	}
	what := printable.Text(d.what)
	what = strings.ToValidUTF8(what[:min(len(what), wire.MaxWhatBytes)], "")
	d.poll = d.speaker.newCall(wire.OpAwait)
	d.poll.declared, d.poll.wait = &wire.Await{Call: d.id, Uncertain: uncertain, What: what}, wait
	d.poll.site = d.site
	d.speaker.client.send(d.poll)
}
