package client

import (
	"context"
	"sync"

	"github.com/lockd/lockd/api/wire"
)

// speaker returns the work whose session declares the waits of w, or nil if nobody can
// be waiting for w. That is the innermost that holds anything, or may, since a victim
// must be the one that gives it back.
func (w *work) speaker() *work {
	c := w.client
	c.mu.Lock()
	defer c.mu.Unlock()
	for around := w; around != nil && around.client == c; around = around.outer {
		if around.isOpen() || around.connections.Load() > 0 {
			return around
		}
	}
	if w.serves != "" {
		return w
	}
	return nil
}

// isWaiting reports whether w, or work inside it, is in a wait that lockd may hear of.
func (w *work) isWaiting() bool {
	for ; w != nil; w = w.inner.Load() {
		if w.waiting.Load() > 0 || w.session != nil && w.session.mayBeWaiting() {
			return true
		}
	}
	return false
}

// mayBeWaiting takes the client's lock.
func (s *Session) mayBeWaiting() bool {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	return s.acquiring != nil || s.tagged
}

// tryToOpen opens the session of a Do that has taken no lock, and reports whether it did.
// Such a Do does not need lockd, so a failure leaves it running.
func (s *Session) tryToOpen(ctx context.Context) bool {
	c := s.client
	c.mu.Lock()
	if s.err != nil {
		c.mu.Unlock()
		return false
	}
	k := s.newCall(wire.OpOpen)
	k.optional = true
	c.send(k)
	c.mu.Unlock()
	_, err := k.await(ctx)
	return err == nil
}

// needsCall reports whether a Do inside w has to be linked to it as a call. It cannot be
// the child of a session that opens only later, to declare a connection.
func (w *work) needsCall() bool {
	if w.connections.Load() == 0 {
		return w.stray != nil
	}
	w.client.mu.Lock()
	defer w.client.mu.Unlock()
	return !w.isOpen()
}

// standIn is a session for work that has none open. It lets a chain of calls pass
// through a service that takes no lock, and a request hold a connection. It is open
// for as long as some declaration uses it.
type standIn struct {
	work    *work
	users   int // the lock of the client's waits guards it
	opening sync.Once
	session *Session // nil if it could not be opened
}

// useStandIn returns the stand-in of w, once it is open or has failed to open.
func (w *work) useStandIn() *standIn {
	waits := &w.client.waits
	waits.mu.Lock()
	if w.standIn == nil {
		w.standIn = &standIn{work: w}
	}
	in := w.standIn
	in.users++
	waits.mu.Unlock()
	in.opening.Do(func() {
		s := &Session{client: w.client}
		s.spec = wire.SessionSpec{Name: programName, TTL: wire.DefaultTTL, Serves: w.serves}
		if w.session != nil && w.session.spec.Name != "" {
			s.spec.Name = w.session.spec.Name
		}
		ctx, stop := context.WithCancel(Detach(context.WithoutCancel(w))) // with the work's trace
		defer stop()
		defer context.AfterFunc(waits.life, stop)()
		in.session, _ = s.establish(ctx) // a declaration tries again
	})
	return in
}

// hasEnded reports whether the stand-in can speak no more.
func (in *standIn) hasEnded() bool {
	if in.session == nil {
		return true
	}
	in.session.client.mu.Lock()
	defer in.session.client.mu.Unlock()
	return in.session.err != nil
}

// leave ends one use. The last closes the session, and so does one that finds it unfit.
func (in *standIn) leave(unfit bool) {
	c := in.work.client
	c.waits.mu.Lock()
	in.users--
	closes := unfit || in.users == 0
	if closes && in.work.standIn == in {
		in.work.standIn = nil
	}
	c.waits.mu.Unlock()
	if closes && in.session != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		in.session.close()
	}
}
