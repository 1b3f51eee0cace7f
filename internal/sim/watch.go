package sim

import (
	"math"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/lockmgr"
	"github.com/lockd/lockd/waitgraph"
)

// watch sees everything that happens, changes nothing, and hands it to the checkers.
type watch struct {
	c    *Cluster
	keys []string // all that were ever asked for
	// layered tells that some session is a child, or has waited for a call.
	layered bool

	requests  []*check.Request
	queued    []*queuedRequest
	cuts      map[cutName]*cutTruth
	verdicts  []*verdict // by number, from 1
	suspected []*wire.Stuck
	cancels   []waitgraph.Cancel      // that sources were told of
	over      map[wire.SessionID]bool // some node has journalled its abort or its close
}

func (w *watch) init(c *Cluster) {
	w.c, w.cuts, w.over = c, map[cutName]*cutTruth{}, map[wire.SessionID]bool{}
}

// noteCuts takes the truth of each snapshot that a process has just begun.
func (w *watch) noteCuts(p *process) {
	if p.member.term == 0 {
		return
	}
	for begun := p.node.Stats().Snapshots; p.snapshots < begun; {
		p.snapshots++
		w.cutBegun(p)
	}
}

func (w *watch) journalled(record *journal.Record) {
	for i := range record.Changes {
		change := &record.Changes[i]
		if change.Kind == lockmgr.Aborted && change.Abort.Incident != nil {
			w.verdict(change.Abort.Incident).aborted = true
		}
		if change.Kind == lockmgr.Aborted {
			w.touched(change.Session) // its last lease begins
		}
		if change.Kind == lockmgr.Opened && w.c.session(change.Session) == nil {
			w.c.counts.Lingerers++
		}
		if change.Kind == lockmgr.Aborted || change.Kind == lockmgr.Closed {
			w.over[change.Session] = true
		}
	}
}

func (w *watch) answered(r *reply) {
	w.touched(r.Session)
	if r.Fence != 0 {
		w.confirmQueued()
	}
	if r.Problem != nil && r.Problem.Deadlock != nil {
		w.victimTold(r)
	}
}

func (w *watch) committed(before, after *ledger.State, events []wire.Event) {
	if after.Verdicts.Last > before.Verdicts.Last {
		w.judged(&after.Verdicts)
	}
	for _, event := range events {
		if event.Deadlock != nil {
			w.recorded(event.Deadlock)
		} else if event.Stuck.Suspected {
			w.c.counts.Suspected++
			w.suspected = append(w.suspected, event.Stuck)
		}
	}
	base, active := &before.Config.Active, &after.Config.Active
	if active.Number == base.Number {
		return
	}
	w.c.counts.Views++
	for _, home := range active.Lost {
		w.homeLost(base, base.Member(home), slices.Contains(active.Restored, home))
	}
}

// homeLost checks that sessions are given up only when no copy of them can be had,
// and excuses the cluster from keeping those that it could not.
//
// A loss of power on every holder costs the short sessions. If only some lost power
// and the rest stay away, those may go once their leases have run out. A durable
// session goes only with every file that had it.
func (w *watch) homeLost(base *ledger.View, home *ledger.Member, restored bool) {
	w.c.counts.LostHomes++
	allLostTails, allLostFiles, someLostTail := true, true, false
	for _, id := range home.Holders() {
		d := &w.c.byID(id).disk
		lostTail := d.tailLostIn >= base.Number
		allLostTails, allLostFiles = allLostTails && lostTail, allLostFiles && d.lostIn >= base.Number
		someLostTail = someLostTail || lostTail
	}
	if !someLostTail {
		w.c.broke(check.RuleSurvival, "the sessions of %s were given up, though every copy is whole", home.Name)
	}
	if restored {
		w.c.counts.RestoredHomes++
	}
	for _, s := range w.c.sessions {
		if origin := s.id.Origin; origin == 0 || origin == home.Origin || slices.Contains(home.Origins, origin) {
			s.orphaned = s.orphaned || allLostFiles || allLostTails && !s.durable()
			s.rolledBack = s.rolledBack || restored
		}
	}
}

// Check returns the first violation so far, if there is one. It ends the run.
func (c *Cluster) Check() error {
	var holds []*check.Hold
	for _, s := range c.sessions {
		c.watch.judgeSpan(s)
		holds = append(holds, s.finalHolds()...)
	}
	c.fail(check.Exclusion(holds))
	c.fail(check.PoolLimits(holds))
	c.fail(check.Fencing(holds))
	c.fail(check.AtLeast(holds))
	// A cut that is analysed within a step shows the watch none of its moves.
	if c.setup.Options.InlineEntries < 0 {
		c.fail(check.Order(c.watch.requests))
	}
	return c.failure
}

// sessionNamed returns the session whose id a listing or an incident gives.
func (w *watch) sessionNamed(id string) *Session {
	parsed, _ := wire.ParseSessionID(id)
	return w.c.session(parsed)
}

// locks returns what a process has of every key.
func (w *watch) locks(p *process) []wire.Lock {
	locks := p.node.Locks(w.keys)
	for _, lock := range locks {
		for i := range lock.Waiters {
			// A listing puts those who borrow first, by taking this much from their tickets.
			if ticket := &lock.Waiters[i].Ticket; ticket.Time < math.MinInt64/2 {
				ticket.Time -= math.MinInt64
			}
		}
	}
	return locks
}

// sessions returns those that are open on a process, and checks that an abort has
// left out no descendant. Only a layered run needs them.
func (w *watch) sessions(p *process) []wire.Session {
	if !w.layered {
		return nil
	}
	open := slices.DeleteFunc(p.node.Sessions(), func(s wire.Session) bool { return s.State == wire.Lingering })
	for i := range open {
		s := w.sessionNamed(open[i].ID)
		parent := listedParent(open, s)
		if parent != nil && parent.State == wire.Aborted && open[i].State != wire.Aborted {
			w.c.broke(check.RuleFamilies, "%v is aborted, but its child %v is not", s.parent, s)
		}
	}
	return open
}

// home returns the process on which the ledger has a session, or nil.
func (w *watch) home(s *Session) (*process, *ledger.Member) {
	active := &w.c.raft.state.Config.Active
	for i := range active.Members {
		m := &active.Members[i]
		if p := w.c.byID(m.ID).process; p != nil && p.boot == m.Boot && (m.Origin == s.id.Origin || slices.Contains(m.Origins, s.id.Origin)) {
			return p, m
		}
	}
	return nil, nil
}
