package waitgraph

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// suspectAfter is how long all the waits of a cycle with an uncertain link must have
// lasted. Background work that briefly waits for its starter's key forms one too.
const suspectAfter = wire.Duration(time.Second)

// suspected passes to found one cycle, from a holder, of each deadlock that has an uncertain
// link and has lasted, with the party whose link that is.
func (s *indexedCut) suspected(found func(starter *party, cycle []cycleEdge, deadlock *needGraph)) {
	lasted := func(x need) bool { return x.kind == childNeed || s.want(x.want).waited() >= suspectAfter }
	uncertain := s.linkNeeds(uncertainNeed)
	if !slices.ContainsFunc(uncertain, lasted) {
		return
	}
	n := s.holdGraph().withExtraNeeds(s.queueNeeds(), s.hearsayNeeds(), uncertain).filter(lasted)
	for _, members := range n.deadlocks() {
		deadlock := n.subgraph(members)
		cycle := deadlock.uncertainCycle()
		last := len(cycle) - 1
		for last >= 0 && isLink(*cycle[last].need) {
			last--
		}
		if last >= 0 {
			found(deadlock.party(cycle[0].need.party), slices.Concat(cycle[last+1:], cycle[:last+1]), deadlock)
		}
	}
}

// uncertainCycle returns a cycle that starts with a deadlock's oldest uncertain link, or nil.
func (n *needGraph) uncertainCycle() []cycleEdge {
	var oldest *need
	for i := range n.needs.items {
		x := &n.needs.items[i]
		if x.kind == uncertainNeed && (oldest == nil || n.want(x.want).waited() > n.want(oldest.want).waited()) {
			oldest = x
		}
	}
	if oldest == nil {
		return nil
	}
	s := newSearch(n.filter(func(x need) bool { return x.party != oldest.party || x == *oldest }))
	for member := range n.size() {
		if member != oldest.party {
			s.keep(candidate{member, endable | unendable})
		}
	}
	return s.findCycle(candidate{oldest.party, endable}, nil)
}

// suspicionOf describes a suspected deadlock.
func (n *needGraph) suspicionOf(starter *party, edges []cycleEdge) wire.Stuck {
	cycle := n.steps(edges)
	e := stuckCycle(wire.StuckSuspected, n.cut.Time, incidentSteps(cycle[:stepsThatFit(cycle)]))
	e.Session, e.Name, e.Node, e.Suspected = starter.id(), starter.Name, starter.nodeName(), true
	e.Labels, e.Owner = starter.labels(), starter.Owner
	e.Summary = "This may be a deadlock. " + n.summary(cycle) + " lockd cannot tell whether " + starter.title() + " waits for the work that it started, so it aborts nobody."
	doubted := cycle[slices.IndexFunc(cycle, func(s step) bool { return s.link != nil && s.link.uncertain() })]
	e.Cure = dialectOf(doubted.link.await.Site).awaitAdvice()
	if slices.ContainsFunc(cycle, func(s step) bool { return s.link != nil && s.link.uncertain() && s.link.via() == wire.ViaCall }) {
		e.Cure += " A call is also uncertain if its id reaches the service only as tracing baggage: let its Lockd-Call header through."
	}
	return e
}
