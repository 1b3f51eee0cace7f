package sim

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/sim/sched"
)

// habits are the chances, in percent, of what the workers of one run do. Each run
// leaves some out altogether, so that the others meet more often.
type habits struct {
	keys  []string
	limit uint32 // of the pools, unless resized

	shared, permit, resize, multiKey int
	try, briefWait                   int
	release, look, read, row         int
	roam, oneShot, releaseOnDeadlock int
	durable, atLeast, atMost, early  int
	meddle, echo, linger, die, abort int

	nest, callOut, goOn, uncertain, giveUp int
	checkOut                               int
}

// worker is a client that runs transactions, each in a new session.
type worker struct {
	*run
	errand *errand // that it was started for, or nil
	s      *Session
	steps  int // left in this transaction
	last   []wire.Claim
	pools  [2]bool // which of the first keys this session takes for pools
}

func (w *worker) begin() {
	if w.budget <= 0 && w.errand == nil {
		w.working--
		return
	}
	m := w.another(w.machines[0])
	if m.process == nil || m.process.node.Cluster().Origin() == 0 {
		w.After(w.vary(w.setup.Silence), w.begin)
		return
	}
	w.s = w.NewSession(m.index, wire.SessionSpec{
		Name:              "s" + strconv.Itoa(len(w.sessions)+1),
		TTL:               sched.Pick[wire.Duration](w.Scheduler, 1, 1, 1, 2) * wire.MinTTL,
		Priority:          sched.Pick[int64](w.Scheduler, 0, 0, 0, 1, -1),
		StartedAt:         firstEpoch + wire.Instant(w.IntN(4)),
		Durable:           w.Percent(w.durable),
		ReleaseOnDeadlock: w.Percent(w.releaseOnDeadlock),
	})
	w.drawSpan(&w.s.spec)
	w.steps, w.last, w.s.echoes = 2+w.IntN(5), nil, w.Percent(w.echo)
	if w.errand == nil || w.Percent(20) {
		w.pools = [2]bool{w.Percent(w.permit), w.Percent(w.permit / 2)}
	}
	if e := w.errand; e != nil {
		w.steps, w.s.spec.Serves = 1+w.IntN(4), e.call
		if e.parent != nil {
			w.s.childOf(e.parent)
			w.s.id.Origin = cmp.Or(e.origin, w.s.id.Origin)
		}
	}
	if w.Percent(w.oneShot) {
		w.s.id.Origin = 0 // as over REST
	}
	if w.Percent(20) {
		w.do(wire.Call{Op: wire.OpOpen})
	} else {
		w.acquire()
	}
}

func (w *worker) drawSpan(spec *wire.SessionSpec) {
	if w.atLeast > 0 && w.Percent(w.atLeast) {
		spec.AtLeast = sched.Pick(w.Scheduler, wire.Duration(5*w.setup.Hop), wire.Duration(20*w.setup.Hop), wire.MinTTL/2, 3*wire.MinTTL)
	}
	if w.atMost > 0 && w.Percent(w.atMost) {
		spec.AtMost = max(spec.AtLeast, sched.Pick[wire.Duration](w.Scheduler, 2, 2, 3)*wire.MinTTL/2)
	}
}

// do makes a call, and goes on with the transaction if the answer allows it.
func (w *worker) do(call wire.Call) {
	s := w.s
	w.spend()
	if s.opened && w.Percent(w.roam) {
		s.via = w.another(s.via)
	}
	s.Do(call, func(a *wire.Answer) {
		switch {
		case call.Op == wire.OpClose:
			w.After(w.think(), w.finish)
		case s.redirected != 0:
			w.errand.origin = s.redirected
			w.begin()
		case !s.opened && s.id.Origin == 0:
			w.quit()
		case !s.opened, a.Problem != nil && a.Problem.Code != wire.CodeBusy:
			w.After(w.think(), w.end)
		default:
			w.After(w.think(), w.step)
		}
	})
	if op := s.op; s.id.Origin != 0 {
		if w.Percent(w.meddle) {
			w.After(w.Skewed(4*w.setup.Hop), func() { w.interfere(op) })
		}
		if s.echoes && w.Percent(50) {
			w.After(w.Skewed(10*w.setup.Hop), func() { s.echo(op, w.another(s.via)) })
		}
	}
}

func (w *worker) think() time.Duration {
	if w.Percent(w.linger) {
		d := w.Between(0, 2*wire.MinTTL.Std())
		if w.Percent(25) {
			w.s.asleepUntil = w.Now() + d
		}
		return d
	}
	return w.Skewed(w.setup.Hop)
}

func (w *worker) step() {
	w.steps--
	held := slices.DeleteFunc(slices.Clone(w.s.keys), func(k *keyBelief) bool { return k.hold == nil })
	mayStart := w.budget > 0 && w.layer() < maxLayers
	switch {
	case w.Percent(w.die):
		w.quit()
	case w.steps <= 0 || w.budget <= 0 && w.Percent(30):
		w.end()
	case w.checkOut > 0 && w.Percent(w.checkOut):
		w.useConnection()
	case mayStart && w.Percent(w.nest):
		w.nestChildren()
	case mayStart && w.Percent(w.callOut):
		w.makeCall()
	case len(held) > 0 && w.Percent(w.release):
		w.lower(sched.Pick(w.Scheduler, held...))
	case w.Percent(w.row / 3):
		w.outside.commit(w.s)
		w.acquire()
	case w.Percent(w.look):
		w.do(wire.Call{Op: sched.Pick(w.Scheduler, wire.OpRenew, wire.OpGet)})
	case w.Percent(w.row):
		w.lockRow()
	default:
		w.acquire()
	}
	if w.Percent(w.read) {
		kind := sched.Pick(w.Scheduler, protocol.QueryCut, protocol.QueryKeys, protocol.QueryHistory)
		w.ask(w.another(w.s.via), &protocol.Query{Kind: kind, Keys: w.keys}, func(*reply) {})
	}
	if s := w.s; w.Percent(w.abort) {
		w.After(w.think(), func() { s.abort(w.another(s.via), w.Percent(50), func(*reply) {}) })
	}
}

func (w *worker) acquire() {
	call := wire.Call{Op: wire.OpAcquire, Wait: wire.MaxWait, Locks: w.last}
	switch {
	case w.Percent(w.try):
		call.Wait = 0
	case w.Percent(w.briefWait):
		call.Wait = 1 + wire.Duration(w.Skewed(8*w.setup.Hop))
	}
	// A client whose wait ran out often comes back for its place.
	if w.last == nil || !w.s.key(w.last[0].Key).lacks(w.last[0]) || w.Percent(40) {
		call.Locks = nil
		for _, i := range w.Perm(len(w.keys)) {
			if call.Locks == nil || w.Percent(w.multiKey) {
				call.Locks = append(call.Locks, w.claim(i))
			}
		}
	}
	w.last = call.Locks
	w.do(call)
}

// claim asks for a key. One session cannot have a key both as a pool and as a
// lock, but two sessions can differ.
func (w *worker) claim(i int) wire.Claim {
	c := wire.Claim{Key: w.keys[i], Mode: wire.Exclusive}
	k := w.s.key(c.Key)
	switch {
	case i < len(w.pools) && w.pools[i]:
		c.Mode, c.Count, c.Limit = wire.Permit, 1, w.limit
		if k.hold != nil {
			c.Count += k.hold.Count
		}
		if w.Percent(w.resize) {
			c.Limit = 1 + w.Uint32N(w.limit+1)
		}
		c.Count = min(c.Count+w.Uint32N(5)/4, c.Limit)
	case k.hold == nil && w.Percent(w.shared):
		c.Mode = wire.Shared
	}
	return c
}

// lower releases a hold, or part of it.
func (w *worker) lower(k *keyBelief) {
	call := wire.Call{Op: wire.OpRelease, Locks: []wire.Claim{{Key: k.key}}}
	switch keep := &call.Locks[0]; {
	case k.doubt || w.Percent(50):
	case k.hold.Mode == wire.Exclusive:
		keep.Mode = wire.Shared
	case k.hold.Count > 1:
		keep.Mode, keep.Count = wire.Permit, k.hold.Count-1
	default:
		call.Fence = sched.Pick(w.Scheduler, k.hold.Fence, k.firstFence)
	}
	w.do(call)
}

// interfere does something about a call that is taking a while.
func (w *worker) interfere(op *operation) {
	s := w.s
	if s.op != op {
		return
	}
	switch choice := w.IntN(5); {
	case choice == 0:
		s.repeat()
	case choice == 1 || op.call.Op != wire.OpAcquire || !s.opened:
		op.attempt.hangUp()
		s.repeat()
	case choice == 2:
		w.do(wire.Call{Op: wire.OpRelease, Locks: []wire.Claim{{Key: op.call.Locks[0].Key}}})
	case choice == 3 && w.die > 0:
		w.quit()
	default:
		w.end()
	}
}

func (w *worker) lockRow() {
	w.spend()
	s, db := w.s, sched.Pick(w.Scheduler, w.outside.databases...)
	s.onLoss = func() { w.outside.interrupt(func(wait *rowWait) bool { return wait.waiter == s }) }
	// Nobody else will end a wait whose source cannot.
	if !db.canCancel || w.Percent(w.briefWait) {
		w.After(w.Skewed(20*w.setup.Hop), s.onLoss)
	}
	w.outside.lock(s, db.row(sched.Pick(w.Scheduler, "x", "x", "y")), func(granted bool) {
		if granted {
			w.After(w.think(), w.step)
		} else {
			w.After(w.think(), w.end)
		}
	})
}

func (w *worker) end() {
	w.outside.commit(w.s)
	w.connections.giveAllBack(w.s)
	call := wire.Call{Op: wire.OpClose}
	if w.Percent(w.early) {
		call.Flags = wire.Early
	}
	w.do(call)
}

// quit abandons the session without a word.
func (w *worker) quit() {
	w.outside.commit(w.s)
	w.connections.giveAllBack(w.s)
	w.s.Die()
	w.After(w.think(), w.finish)
}
