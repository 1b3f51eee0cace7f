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
	standIn *standIn // that it uses, if any
}

// keep returns when lasts ends. Each poll is sent only after a fresh look at the
// wait, which is what lets the detector take it as a confirmation.
func (d *declaration) keep(lasts context.Context) {
	defer func() {
		d.moveTo(nil)
		d.leaveStandIn(false)
	}()
	if s := d.owner.nearestOpen(); d.what != wire.WhatAwait && !d.isCheckout() && s != nil && s.family.hasLost() {
		return // a victim's calls to undo its work are not to be cancelled
	}
	if d.ctx != nil {
		defer d.owner.client.waits.noteInDatabase(d)()
	}
	for lasts.Err() == nil && !d.owner.ended.Load() && (d.call == nil || d.call.Err() == nil) {
		waiter, certain, changed := d.waiter()
		var s *Session
		if certain || time.Since(d.since) >= suspectAfter {
			var atOnce bool
			s, atOnce = d.sessionOf(lasts, waiter.speaker())
			if !atOnce {
				continue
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

func (d *declaration) isCheckout() bool { return d.use.Kind == wire.AwaitCheckout }

// sessionOf returns the open session that speaks for w, which may be nil. If it has to
// open one first it returns false, since the wait may have ended meanwhile.
func (d *declaration) sessionOf(lasts context.Context, w *work) (_ *Session, atOnce bool) {
	if w == nil {
		return nil, true
	}
	w.client.mu.Lock()
	open := w.isOpen()
	w.client.mu.Unlock()
	switch {
	case open:
		return w.session, true
	case w.session != nil && w.connections.Load() > 0:
		if !w.session.tryToOpen(lasts) {
			pause(lasts, nil)
		}
	case d.standIn == nil:
		d.standIn = w.useStandIn()
		if d.standIn.session == nil {
			d.leaveStandIn(true)
			pause(lasts, nil)
		} else if !d.isCheckout() && d.standIn.session.family.hasLost() {
			d.leaveStandIn(true) // the work has gone on from its loss
		}
	case d.standIn.work != w || d.standIn.hasEnded():
		d.leaveStandIn(d.standIn.work == w)
	default:
		return d.standIn.session, true
	}
	return nil, false
}

func (d *declaration) leaveStandIn(unfit bool) {
	if d.standIn != nil {
		d.standIn.leave(unfit)
		d.standIn = nil
	}
}

// answered handles the poll's answer, and reports whether to go on.
func (d *declaration) answered(lasts context.Context, changed <-chan struct{}) bool {
	err := d.poll.err
	d.poll = nil
	_, certain, _ := d.waiter()
	switch {
	case err == nil:
	case certain && !d.isCheckout() && errors.Is(err, ErrDeadlock):
		d.lose(lasts, err)
		return false
	case d.standIn == nil || !d.standIn.hasEnded():
		pause(lasts, changed)
	}
	return true
}

// lose ends the wait of a victim. One that waits in a database or an inner Do keeps its
// context, as it does after an acquire.
func (d *declaration) lose(lasts context.Context, err error) {
	if d.use.Kind == wire.AwaitCall {
		d.owner.client.waits.endInDatabase(d.owner, err)
		if d.what != wire.WhatDo {
			d.speaker.family.interrupt(err)
		}
	}
	if lasts.Err() == nil {
		d.cancel(err)
	}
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
	s.family.mayLoseUnheard = s.family.mayLoseUnheard || !uncertain && d.use.Kind == wire.AwaitCall
	d.replacePoll(uncertain, wire.DefaultWait.Std())
}

func (d *declaration) replacePoll(uncertain bool, wait time.Duration) {
	if d.poll != nil {
		d.poll.resolve(nil) // so that it is not sent again
	}
	what := printable.Text(d.what)
	what = strings.ToValidUTF8(what[:min(len(what), wire.MaxWhatBytes)], "")
	d.poll = d.speaker.newCall(wire.OpAwait)
	declared := d.use
	declared.Call, declared.Uncertain, declared.What = d.id, uncertain, what
	d.poll.declared, d.poll.wait, d.poll.site = &declared, wait, d.site
	d.speaker.client.send(d.poll)
}
