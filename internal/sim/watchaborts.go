package sim

import (
	"slices"
	"strconv"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/waitgraph"
)

// verdict is a committed verdict, and what came of it.
type verdict struct {
	waitgraph.Verdict
	truth    *cutTruth
	aborted  bool // some node has journalled the abort
	told     bool // a client or a source has heard of it
	recorded bool // as an incident
}

// endsAWait reports whether the verdict names a wait that the victim's home can see.
func (v *verdict) endsAWait() bool { return v.Wait != 0 || len(v.Below) > 0 }

// requester returns the id of the victim or descendant by whose request the cycle
// leaves the family, or "" if it leaves in another way.
func (v *verdict) requester() string {
	cycle := v.Incident.Cycle
	out := cycle[slices.IndexFunc(cycle, func(step wire.Step) bool { return step.Via != wire.ViaChild })]
	if out.Via != "" || usesSource(out) || usesConnections(out) {
		return ""
	}
	return out.Session
}

func (v *verdict) count(counts *Counts) {
	goes := func(vias ...wire.Via) bool {
		return slices.ContainsFunc(v.Incident.Cycle, func(step wire.Step) bool { return slices.Contains(vias, step.Via) })
	}
	switch {
	case len(v.Cancels) > 0:
		counts.OutsideVictims++
	case !v.endsAWait():
	case slices.ContainsFunc(v.Incident.Cycle, usesConnections):
		counts.PoolVictims++
	case goes(wire.ViaStatement):
		counts.StatementVictims++
	case goes(wire.ViaCall, wire.ViaAwait):
		counts.CallVictims++
	case goes(wire.ViaChild):
		counts.FamilyVictims++
	default:
		counts.Victims++
	}
	if v.Incident.Final {
		counts.Finals++
	}
}

func (w *watch) verdict(incident *wire.Incident) *verdict {
	number, _ := strconv.Atoi(incident.ID)
	return w.verdicts[number-1]
}

func (w *watch) judged(verdicts *ledger.Verdicts) {
	for _, v := range verdicts.Open {
		w.verdicts = append(w.verdicts, &verdict{Verdict: v, truth: w.cuts[cutName{verdicts.OpenView, v.Incident.Snapshot}]})
		if s := w.c.session(v.Session); s != nil {
			s.sentence()
		}
	}
}

// victimTold checks that an abort ended the very wait that the cut saw, and that
// only the victim and its descendants are told of it.
func (w *watch) victimTold(r *reply) {
	v, s := w.verdict(r.Problem.Deadlock), w.c.session(r.Session)
	v.told = true
	if !s.within(v.Session) || r.Problem.Deadlock.Victim != v.Incident.Victim {
		w.c.broke(check.RuleNoPhantoms, "%v was aborted in place of %v", s, w.c.session(v.Session))
	}
	if home, _ := w.home(s); home != nil {
		w.sessions(home)
	}
	if v.requester() != r.Session.String() || s.echoes {
		return
	}
	if s.unheard == 0 {
		w.c.broke(check.RuleNoPhantoms, "%v was aborted while it was not waiting", s)
	}
	for _, part := range v.truth.parts {
		claims, _ := waitOf(part.locks, s)
		for _, c := range claims {
			sameKey := func(asked wire.Claim) bool { return asked.Key == c.Key }
			if op := s.op; r.code() == wire.CodeDeadlock && op != nil && op.attempt.conn == r.Conn &&
				(s.key(c.Key).asked > part.at || !slices.ContainsFunc(op.call.Locks, sameKey)) {
				w.c.broke(check.RuleNoPhantoms, "%v was aborted in a later wait than the cut's, which was for %v", s, claims)
			}
		}
	}
}

// recorded checks an incident as it joins the history.
func (w *watch) recorded(incident *wire.Incident) {
	v := w.verdict(incident)
	if v.recorded || len(v.Cancels) == 0 && v.endsAWait() && !v.aborted {
		w.c.broke(check.RuleIncidents, "incident %s is recorded twice, or for no abort", incident.ID)
	}
	for _, other := range w.verdicts {
		abortedTwice := v.endsAWait() && other.endsAWait() && other.Session == v.Session && !w.c.session(v.Session).rolledBack
		if other.recorded && (abortedTwice || v.Unbreakable() && other.Fingerprint == v.Fingerprint) {
			w.c.broke(check.RuleIncidents, "incidents %s and %s are of one deadlock", other.Incident.ID, incident.ID)
		}
	}
	v.recorded = true
	v.count(&w.c.counts)
}

// cancelled checks that a source is told to end a wait only once the waiter's
// session can say why.
func (w *watch) cancelled(source, id string) {
	cancel := waitgraph.Cancel{Source: source, ID: id}
	w.cancels = append(w.cancels, cancel)
	// An earlier verdict that was not carried out may have named the wait for another victim.
	naming := slices.DeleteFunc(slices.Clone(w.verdicts), func(v *verdict) bool { return !slices.Contains(v.Cancels, cancel) })
	canSayWhy := func(v *verdict) bool { return v.Session == (wire.SessionID{}) || w.over[v.Session] }
	if !slices.ContainsFunc(naming, canSayWhy) && w.c.counts.LostHomes == 0 {
		w.c.broke(check.RuleAnswers, "the outside wait %v was ended before its victim was aborted", cancel)
	}
}

// checkIncidents checks, once the detector is idle, that every abort that anyone
// heard of is in the history. Only a home of which every copy is lost can take
// the news of one with it.
func (w *watch) checkIncidents() {
	if w.c.counts.LostHomes > 0 {
		return
	}
	for _, v := range w.verdicts {
		if v.told && !v.recorded {
			w.c.broke(check.RuleIncidents, "%v was aborted, but verdict %s is no incident", w.c.session(v.Session), v.Incident.ID)
		}
	}
	for _, cancel := range w.cancels {
		if !slices.ContainsFunc(w.verdicts, func(v *verdict) bool { return v.recorded && slices.Contains(v.Cancels, cancel) }) {
			w.c.broke(check.RuleIncidents, "the outside wait %v was ended, but is in no incident", cancel)
		}
	}
}
