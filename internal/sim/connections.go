package sim

import (
	"slices"
	"strconv"

	"github.com/lockd/lockd/api/wire"
)

// connections models a pool of database connections, and an adapter that tells lockd of
// each checkout and wait a little after it has begun.
type connections struct {
	*Cluster
	size    int
	out     []*declaredWait // the checkouts, oldest first
	waiters []*poolWaiter
	owners  map[string]*Session // of every connection that there ever was
}

type poolWaiter struct {
	*declaredWait
	done func(granted bool)
}

func usesConnections(step wire.Step) bool { return step.Mode == wire.ModeConnection }

// declare begins what await says, and calls refused if lockd ends it.
func (cs *connections) declare(s *Session, await wire.Await, refused func()) *declaredWait {
	await.Call = s.spec.Name + "/" + strconv.Itoa(len(s.declared)+1)
	d := s.waitFor(await.Call, true, wire.MaxWait, func(*wire.Answer) { refused() })
	d.await = await
	cs.After(cs.vary(cs.setup.Hop), d.send)
	return d
}

// take calls done when s has one more connection, or has stopped waiting for it.
func (cs *connections) take(s *Session, done func(granted bool)) {
	if len(cs.out) < cs.size {
		cs.checkOut(s, done)
		return
	}
	cs.tracef("%v waits for a connection", s)
	await := wire.Await{Kind: wire.AwaitPool, Pool: "pool", Limit: uint32(cs.size)}
	cs.waiters = append(cs.waiters, &poolWaiter{cs.declare(s, await, func() { cs.interrupt(s) }), done})
}

func (cs *connections) checkOut(s *Session, done func(granted bool)) {
	if cs.owners == nil {
		cs.owners = map[string]*Session{}
	}
	name := "conn" + strconv.Itoa(len(cs.owners)+1)
	cs.owners[name] = s
	cs.tracef("%v takes %s", s, name)
	cs.out = append(cs.out, cs.declare(s, wire.Await{Kind: wire.AwaitCheckout, Pool: "pool", Connection: name}, func() {}))
	cs.After(0, func() { done(true) })
}

// interrupt ends the wait of s, if it has one.
func (cs *connections) interrupt(s *Session) {
	if i := slices.IndexFunc(cs.waiters, func(w *poolWaiter) bool { return w.s == s }); i >= 0 {
		w := cs.waiters[i]
		cs.waiters = slices.Delete(cs.waiters, i, i+1)
		w.withdraw()
		cs.After(0, func() { w.done(false) })
	}
}

// giveBack commits, and returns the oldest connection of s. Without telling, lockd
// goes on believing in the checkout, and in the wait of whoever gets the connection.
func (cs *connections) giveBack(s *Session, telling bool) {
	end := (*declaredWait).stop
	if telling {
		end = (*declaredWait).withdraw
	}
	i := slices.IndexFunc(cs.out, func(d *declaredWait) bool { return d.s == s })
	cs.outside.commit(s)
	end(cs.out[i])
	cs.out = slices.Delete(cs.out, i, i+1)
	if len(cs.waiters) > 0 {
		next := cs.waiters[0]
		cs.waiters = cs.waiters[1:]
		end(next.declaredWait)
		cs.checkOut(next.s, next.done)
	}
}

func (cs *connections) giveAllBack(s *Session) {
	cs.interrupt(s)
	for cs.newest(s) != "" {
		cs.giveBack(s, true)
	}
}

// newest returns the name of the last connection that s took and still has, or "".
func (cs *connections) newest(s *Session) string {
	for _, d := range slices.Backward(cs.out) {
		if d.s == s {
			return d.await.Connection
		}
	}
	return ""
}

// declareStatement declares a wait for a row, which the adapter ends itself for a
// victim. It returns what to call in place of done.
func (cs *connections) declareStatement(s *Session, connection string, done func(granted bool)) func(granted bool) {
	d := cs.declare(s, wire.Await{Kind: wire.AwaitStatement, Connection: connection}, func() {
		cs.outside.interrupt(func(wait *rowWait) bool { return wait.connection == connection })
	})
	return func(granted bool) {
		d.withdraw()
		done(granted)
	}
}

// bySessions returns an incident as the checkers know it, with each connection's
// session in its place.
func (cs *connections) bySessions(incident *wire.Incident) *wire.Incident {
	session := func(name string) string {
		if s := cs.owners[name]; s != nil {
			return s.id.String()
		}
		return name
	}
	folded := *incident
	folded.Victim, folded.Cycle = session(incident.Victim), nil
	for _, step := range incident.Cycle {
		step.Session, step.Blocker = session(step.Session), session(step.Blocker)
		if step.Via != wire.ViaStatement || step.Session != step.Blocker {
			folded.Cycle = append(folded.Cycle, step)
		}
	}
	return &folded
}

// useConnection takes a connection, or gives one back.
func (w *worker) useConnection() {
	s := w.s
	if w.connections.newest(s) != "" && w.Percent(w.row) {
		w.lockRow()
		return
	}
	w.spend()
	if w.connections.newest(s) != "" && w.Percent(30) {
		w.connections.giveBack(s, w.Percent(30))
		w.After(w.think(), w.step)
		return
	}
	s.onLoss = func() { w.connections.interrupt(s) }
	if w.Percent(w.briefWait) {
		w.After(w.Skewed(20*w.setup.Hop), s.onLoss)
	}
	w.connections.take(s, func(granted bool) {
		if granted {
			w.After(w.think(), w.step)
		} else {
			w.After(w.think(), w.end)
		}
	})
}
