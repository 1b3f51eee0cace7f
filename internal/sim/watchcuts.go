package sim

import (
	"cmp"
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
	of    *process
	at    time.Duration
	locks []wire.Lock
}

func (w *watch) cutBegun(p *process) {
	view := p.node.Cluster().Config.Active.Number
	truth := &cutTruth{parts: []cutPart{{p, w.c.Now(), w.locks(p)}}}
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
		truth.parts = append(truth.parts, cutPart{p, w.c.Now(), w.locks(p)})
	}
}

// scene builds a check.State, in which sessions go by their ids.
type scene struct {
	c     *Cluster
	state check.State
}

func (s *scene) party(name string) *check.Party {
	i := slices.IndexFunc(s.state, func(p check.Party) bool { return p.Name == name })
	if i < 0 {
		i, s.state = len(s.state), append(s.state, check.Party{Name: name})
	}
	return &s.state[i]
}

// scene returns the holds at the cut, with the waits that keep selects.
func (w *watch) scene(truth *cutTruth, keep func(*cutPart, *wire.Waiter) bool) *scene {
	s := &scene{c: w.c}
	for _, part := range truth.parts {
		for _, lock := range part.locks {
			for _, h := range lock.Holders {
				p := s.party(h.Session)
				p.Holds = append(p.Holds, wire.Claim{Key: lock.Key, Mode: h.Mode, Count: h.Count})
			}
			for _, waiter := range lock.Waiters {
				if keep(&part, &waiter) {
					p := s.party(waiter.Session)
					p.Wants, p.Ticket = append(p.Wants, claimOf(lock.Key, &waiter)), waiter.Ticket
				}
			}
		}
	}
	return s
}

func everyWait(*cutPart, *wire.Waiter) bool { return true }

// ranked orders sessions by priority, then age, then id.
func (s *scene) ranked() check.State {
	slices.SortFunc(s.state, func(p, q check.Party) int {
		i, _ := wire.ParseSessionID(p.Name)
		j, _ := wire.ParseSessionID(q.Name)
		a, b := &s.c.session(i).spec, &s.c.session(j).spec
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.StartedAt, b.StartedAt),
			cmp.Compare(i.Origin, j.Origin), cmp.Compare(i.Nonce, j.Nonce))
	})
	for i := range s.state {
		s.state[i].Rank = i
	}
	return s.state
}

// planned checks what a plan leaves undone, and its moves. Its verdicts are
// checked when they are proposed.
func (w *watch) planned(cut *waitgraph.Cut, plan *waitgraph.Plan) {
	truth := w.cuts[cutName{cut.View, cut.ID}]
	known := w.scene(truth, func(part *cutPart, waiter *wire.Waiter) bool {
		return slices.ContainsFunc(truth.known, func(q *queuedRequest) bool {
			return q.Asker == waiter.Name && q.ticket == waiter.Ticket && q.until > part.at
		})
	})
	if w.c.counts.RestoredHomes == 0 { // backups of different moments can show one key twice
		w.c.fail(known.state.Exclusion())
	}
	w.c.fail(known.state.Freed(victimsOf(plan.Verdicts)))
	for _, move := range plan.Moves {
		w.c.counts.Moves++
		w.c.tracef("the detector moves %v to the front", w.c.session(move.Session))
		s := w.scene(truth, everyWait)
		w.c.outside.addWaits(s, func(*rowWait) bool { return true })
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

func usesSource(incident *wire.Incident) bool {
	return slices.ContainsFunc(incident.Cycle, func(step wire.Step) bool { return step.Source != "" })
}

func (w *watch) proposed(command *ledger.Command) {
	if command.Judge == nil || len(command.Judge.Verdicts) == 0 {
		return
	}
	verdicts := command.Judge.Verdicts
	truth := w.cuts[cutName{command.Judge.View, verdicts[0].Incident.Snapshot}]
	state := w.scene(truth, everyWait).ranked()
	var victims []string // of the deadlocks that lie wholly inside lockd
	for i := range verdicts {
		incident := &verdicts[i].Incident
		var cycle []string
		for j, step := range incident.Cycle {
			cycle = append(cycle, step.Session)
			if step.Blocker != incident.Cycle[(j+1)%len(incident.Cycle)].Session || incident.Victim != "" && incident.Victim != cycle[0] {
				w.c.broke(check.RuleNoPhantoms, "the steps of an incident do not lead from its victim back to it: %+v", incident)
			}
		}
		// A cycle through a pool can be a deadlock only because another holder of
		// the pool waits outside.
		if usesSource(incident) || state.Cycle(cycle) != nil {
			w.c.fail(w.outsideCycle(truth, cycle))
			w.checkOutsideVictim(cycle)
		} else {
			victims = append(victims, incident.Victim)
		}
	}
	w.c.fail(state.Victims(victims))
}

// outsideCycle checks that there was an instant when all of a cycle's waits,
// inside lockd and out, were going on together.
func (w *watch) outsideCycle(truth *cutTruth, cycle []string) (err error) {
	instants := []time.Duration{w.c.Now()}
	for _, wait := range w.c.outside.waits {
		if wait.to != check.Never {
			instants = append(instants, wait.to-1)
		}
	}
	for _, at := range instants {
		s := w.scene(truth, func(part *cutPart, waiter *wire.Waiter) bool { return part.of.when(waiter.Since) <= at })
		w.c.outside.addWaits(s, func(wait *rowWait) bool { return wait.from <= at && at < wait.to })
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
		id, _ := wire.ParseSessionID(name)
		if session := w.c.session(id); session.ended || session.orphaned || session.until < w.c.Now() {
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
			now.parts = append(now.parts, cutPart{locks: w.locks(m.process)})
		}
	}
	s := w.scene(now, everyWait)
	w.c.outside.addWaits(s, func(wait *rowWait) bool { return wait.to == check.Never })
	return s.state.Freed(nil)
}
