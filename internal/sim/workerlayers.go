package sim

import (
	"strconv"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/sched"
)

// maxLayers bounds how deep workers start each other.
const maxLayers = 4

// errand is work that a transaction starts: children, or sessions that serve a call.
type errand struct {
	parent  *Session    // of the children, or nil
	origin  wire.Origin // of the parent's home, once a child has been told it
	call    string
	layer   int
	running int
	done    func()
}

// start runs some transactions for an errand, each by a worker of its own.
func (w *worker) start(e *errand) {
	e.layer, e.running = w.layer()+1, sched.Pick(w.Scheduler, 1, 1, 1, 2, 2, 3)
	for range e.running {
		w.working++
		helper := &worker{run: w.run, errand: e, pools: w.pools}
		w.After(w.think(), helper.begin)
	}
}

func (w *worker) layer() int {
	if w.errand == nil {
		return 0
	}
	return w.errand.layer
}

// finish follows a transaction: with the next, or with the end of a worker that
// was started for this one alone.
func (w *worker) finish() {
	e := w.errand
	if e == nil {
		w.begin()
		return
	}
	w.working--
	e.running--
	if e.running == 0 {
		e.done()
	}
}

// block stops the transaction, and returns what lets it go on. If it hears meanwhile
// that its session is lost, it goes on too, and its next call ends it.
func (w *worker) block() (resume func()) {
	resumed := false
	resume = func() {
		if !resumed {
			resumed = true
			w.After(w.think(), w.step)
		}
	}
	w.s.onLoss = resume
	if w.Percent(w.goOn) {
		w.After(w.Skewed(4*w.setup.Hop), resume)
	}
	return resume
}

// nestChildren opens children, and as a rule waits for them.
func (w *worker) nestChildren() { w.start(&errand{parent: w.s, done: w.block()}) }

// makeCall starts work in other sessions, and a little later declares that it waits for it.
func (w *worker) makeCall() {
	s, resume := w.s, w.block()
	call := s.spec.Name + "/" + strconv.Itoa(len(s.declared)+1)
	certain, changes := !w.Percent(w.uncertain), w.Percent(w.uncertain/2)
	poll := sched.Pick(w.Scheduler, wire.MaxWait, wire.MaxWait, wire.Duration(10*w.setup.Hop))
	d := s.waitFor(call, certain, poll, func(*wire.Answer) { resume() })
	end := func() {
		sched.Pick(w.Scheduler, d.hangUp, d.withdraw)()
		resume()
	}
	w.start(&errand{call: call, done: end})
	w.After(w.Skewed(2*w.setup.Hop), d.send)
	if changes {
		w.After(w.Skewed(6*w.setup.Hop), func() {
			if !d.over {
				d.setCertain(!certain)
				d.send()
			}
		})
	}
	// Nobody else will end a deadlock through an uncertain wait.
	if certain == changes || w.Percent(w.giveUp) {
		w.After(sched.Pick(w.Scheduler, w.Skewed(8*w.setup.Hop), w.Skewed(30*w.setup.Hop), 2500*time.Millisecond), end)
	}
}
