package sim

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/snapshot"
	"github.com/lockd/lockd/waitgraph"
)

type cutName struct {
	view uint64
	id   string
}

// cutTruth is each node's lock table at the moment when a snapshot reached it:
// the initiator's as it sent its markers, and the others' just before their
// first. Links are FIFO, so that is a consistent cut.
type cutTruth struct {
	parts []cutPart
	// known are the waits that had reached every node before it began. The
	// detector has no excuse for missing a deadlock among them.
	known []*queuedRequest
}

type cutPart struct {
	of       *process
	at       time.Duration
	locks    []wire.Lock
	sessions []wire.Session // if the run has families or declared waits
}

func (w *watch) partOf(p *process) cutPart {
	return cutPart{p, w.c.Now(), w.locks(p), w.sessions(p)}
}

func (w *watch) cutBegun(p *process) {
	view := p.node.Cluster().Config.Active.Number
	truth := &cutTruth{parts: []cutPart{w.partOf(p)}}
	for _, q := range w.queued {
		if q.Placed != check.Never && q.view == view {
			truth.known = append(truth.known, q)
		}
	}
	w.cuts[cutName{view, snapshot.ID{Initiator: p.id, Number: p.snapshots}.String()}] = truth
}

func (w *watch) marked(p *process, marker *protocol.Message) {
	truth := w.cuts[cutName{marker.View, marker.Snapshot.String()}]
	if truth != nil && !slices.ContainsFunc(truth.parts, func(part cutPart) bool { return part.of == p }) {
		truth.parts = append(truth.parts, w.partOf(p))
	}
}

// planned checks what a plan leaves undone, and its moves. Its verdicts are
// checked when they are proposed.
func (w *watch) planned(cut *waitgraph.Cut, plan *waitgraph.Plan) {
	if w.c.hasSites {
		w.c.fail(checkSites(cut))
	}
	truth := w.cuts[cutName{cut.View, cut.ID}]
	known := truth.scene(w.c, func(part *cutPart, waiter *wire.Waiter) bool {
		return slices.ContainsFunc(truth.known, func(q *queuedRequest) bool {
			return q.Asker == waiter.Name && q.ticket == waiter.Ticket && q.until > part.at
		})
	})
	if w.c.counts.RestoredHomes == 0 { // backups of different moments can show one key twice
		w.c.fail(known.state.Exclusion())
	}
	// Aborting a session that one verdict rests on could make that verdict needless,
	// so with layers a round that has a victim may leave the rest to the next.
	leftToNext := w.layered && plan.Again && slices.ContainsFunc(plan.Verdicts, func(v waitgraph.Verdict) bool { return !v.Unbreakable() })
	if !leftToNext {
		w.c.fail(known.state.Freed(victimsOf(plan.Verdicts)))
	}
	for _, move := range plan.Moves {
		w.c.counts.Moves++
		w.c.tracef("the detector moves %v to the front", w.c.session(move.Session))
		s := truth.scene(w.c, everyWait).addRows(everyRow).addCalls(everCertain)
		w.c.fail(s.state.Move(move.Session.String()))
		for _, k := range w.c.session(move.Session).keys {
			k.mayOvertake = k.mayOvertake || k.asked != check.Never
		}
	}
}

func victimsOf(verdicts []waitgraph.Verdict) (victims []string) {
	for i := range verdicts {
		victims = append(victims, verdicts[i].Incident.Victim)
	}
	return victims
}

func usesSource(step wire.Step) bool { return step.Source != "" }

func (w *watch) proposed(command *ledger.Command) {
	if command.Judge == nil || len(command.Judge.Verdicts) == 0 {
		return
	}
	verdicts := command.Judge.Verdicts
	truth := w.cuts[cutName{command.Judge.View, verdicts[0].Incident.Snapshot}]
	inside := truth.scene(w.c, everyWait).ranked()
	// Of the waits outside the cut, the detector may have confirmed any. More waits
	// only make a victim easier to justify.
	widest := truth.scene(w.c, everyWait).addCalls(everCertain).addRows(everyRow).ranked()
	var insideVictims, callVictims []string
	throughPool := false // then even a cycle inside the cut may be stuck for a wait outside
	for i := range verdicts {
		incident := w.c.connections.bySessions(&verdicts[i].Incident)
		cycle, err := check.Steps(incident)
		w.c.fail(err)
		// A cycle through a pool can be a deadlock only because another holder of
		// the pool waits outside.
		throughPool = throughPool || slices.ContainsFunc(incident.Cycle, func(step wire.Step) bool { return step.Limit > 0 })
		throughSource := slices.ContainsFunc(incident.Cycle, usesSource)
		if !throughSource && inside.Cycle(cycle) == nil {
			insideVictims = append(insideVictims, incident.Victim)
		} else {
			w.c.fail(w.outsideCycle(truth, cycle))
			if len(w.c.outside.waits) == 0 {
				callVictims = append(callVictims, incident.Victim)
			} else if !w.layered {
				w.checkOutsideVictim(cycle)
			}
		}
		w.c.fail(widest.Final(incident))
	}
	if len(callVictims) > 0 || w.layered && throughPool {
		w.c.fail(widest.Victims(append(insideVictims, callVictims...)))
	} else {
		w.c.fail(inside.Victims(insideVictims))
	}
}

// outsideCycle checks that there was an instant when all of a cycle's waits,
// inside lockd and out, were going on together.
func (w *watch) outsideCycle(truth *cutTruth, cycle []string) (err error) {
	ends := []time.Duration{w.c.Now() + 1}
	for _, wait := range w.c.outside.waits {
		ends = append(ends, wait.to)
	}
	for _, s := range w.c.sessions {
		for _, d := range s.declared {
			ends = append(ends, d.certainTo)
		}
	}
	for _, end := range slices.DeleteFunc(ends, func(end time.Duration) bool { return end == check.Never }) {
		at := end - 1
		s := truth.scene(w.c, func(part *cutPart, waiter *wire.Waiter) bool { return part.of.when(waiter.Since) <= at })
		s.addRows(func(wait *rowWait) bool { return wait.from <= at && at < wait.to })
		s.addCalls(func(d *declaredWait) bool { return d.certainAt(at) })
		if err = s.state.Cycle(cycle); err == nil {
			return nil
		}
	}
	return err
}

// checkOutsideVictim checks that a cycle's first session, its victim, is not the
// most valuable. That holds if every wait can be ended, and lockd still knows
// every session.
func (w *watch) checkOutsideVictim(cycle []string) {
	if slices.ContainsFunc(w.c.outside.databases, func(db *database) bool { return !db.canCancel }) {
		return
	}
	s := &scene{c: w.c}
	for _, name := range cycle {
		if session := w.sessionNamed(name); session.ended || session.orphaned || session.until < w.c.Now() {
			return
		}
		s.party(name)
	}
	if s.ranked()[0].Name == cycle[0] {
		w.c.broke(check.RuleNoMisses, "the victim is the most valuable of the cycle %v", cycle)
	}
}

// stuckNow returns an error if the nodes' tables show a deadlock just now.
func (w *watch) stuckNow() error {
	now := &cutTruth{}
	for _, m := range w.c.machines {
		if m.process != nil && m.process.node.Cluster().Serving {
			now.parts = append(now.parts, w.partOf(m.process))
		}
	}
	s := now.scene(w.c, everyWait).addRows(func(wait *rowWait) bool { return wait.to == check.Never })
	s.addCalls(func(d *declaredWait) bool { return d.certainAt(w.c.Now()) })
	return s.state.Freed(nil)
}
