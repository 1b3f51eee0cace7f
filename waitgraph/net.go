package waitgraph

import "github.com/lockd/lockd/api/wire"

// net is a scene in the one form that the algorithms know. Parties put weight
// on gates by their stakes, and lift it when they finish. A party finishes when
// every need of its demands is met, and a need is met when its gate's load is
// within its allowance. Many needs and stakes share a gate, which keeps the net
// linear where the wait-for graph is quadratic.
type net struct {
	*scene
	demands   []*demand
	hasQueues bool
	// kinds are the needs that count for now.
	kinds needKind
	// stamp numbers the runs of reductions and searches, and the knots. A mark
	// from an earlier run is simply stale, so no run has to clean up.
	stamp int32
	work  int // steps taken, for the callers that have a budget

	ready            []*party // scratch of reduce
	uneven           []*need  // scratch of reduce
	queue, backQueue []*party // scratch of the searches
	graph            digraph  // scratch of split

	demandArena arena[demand]
	needArena   arena[need]
	gateArena   arena[gate]
	stakeArena  arena[stake]
}

// partyState is a party's place in the net.
type partyState struct {
	// endable is its lockd wait with the outside waits that can be cancelled,
	// and firm is the rest. Either may be nil.
	endable, firm *demand
	stakes        *stake
	self          *gate // on which it alone weighs
	via           link  // by which the last search reached it
	marks
	pending int32 // unmet needs in the reduction numbered run
	keptIn  int32 // a knot's stamp
}

// marks are what the algorithms note on both parties and gates.
type marks struct {
	run, seen, knot int32 // stamps
	vertex          int32 // in net.graph
}

// demand is the waits of a party that are ended together, or cannot be.
type demand struct {
	party   *party
	needs   *need
	pending int32
	keptIn  int32 // a knot's stamp
	ended   bool  // by a verdict of this round
}

type needKind uint8

const (
	holdNeed    needKind = 1 << iota // a hard edge, to the holders of a key
	queueNeed                        // a soft edge, to an earlier request
	outsideNeed                      // a hard edge that a source reported
)

// need is one thing that stands in an ask's way at the cut.
type need struct {
	demand *demand
	ask    *ask
	gate   *gate
	// allowance includes the party's own weight, as it never blocks itself.
	allowance   int64
	next        *need // of the demand
	nextOfGate  *need
	nextBlocked *need
	nextKept    *need
	kind        needKind
	counted     bool // it can be met while another party still weighs on the gate
	met         bool
	doubted     bool // it does not count, for want of confirmation
}

// gate is a set of weighted holders that needs wait on.
type gate struct {
	stakes  *stake
	needs   *need
	total   int64  // of all stakes
	load    int64  // of the parties that have not finished, in the reduction numbered run
	blocked *need  // unmet in that reduction, greatest allowance first
	goal    *stake // of the party that the last search wanted to get back to
	// Of the demands and parties kept so far in its knot.
	keptNeeds  *need
	keptStakes *stake
	marks
	seenBehind int32 // a stamp
}

// stake is a party's weight on a gate.
type stake struct {
	party      *party
	gate       *gate
	holding    *holding // nil on a party's own gate
	weight     int64
	next       *stake // of the party
	nextOfGate *stake
	nextKept   *stake
}

// gateClass is one of the ways in which a key's holders can be in the way.
type gateClass uint8

const (
	anyHolder gateClass = iota
	unsharedHolder
	lockHolder
	permitsHeld
	gateClasses
)

func (c gateClass) weight(h *holding) int64 {
	switch {
	case h == nil,
		c == unsharedHolder && h.hold.Mode == wire.Shared,
		c == lockHolder && h.hold.Mode == wire.Permit,
		c == permitsHeld && h.hold.Mode != wire.Permit:
		return 0
	case c == permitsHeld:
		return int64(max(h.hold.Count, 1))
	}
	return 1
}

// newNet returns a cut's net with its hard edges. addQueues adds the soft ones.
func newNet(cut *Cut) *net {
	n := &net{scene: newScene(cut)}
	n.demands = make([]*demand, 0, len(n.parties))
	for _, p := range n.parties {
		for a := p.asks; a != nil; a = a.next {
			switch {
			case a.claim == nil:
				n.addNeed(a, outsideNeed, n.selfGate(a.blocker))
			case a.claim.Mode == wire.Shared:
				n.addHoldNeed(a, unsharedHolder, 0)
			case a.claim.Mode == wire.Permit:
				n.addHoldNeed(a, lockHolder, 0)
				n.addHoldNeed(a, permitsHeld, max(0, int64(a.claim.Limit)-int64(max(a.claim.Count, 1))))
			default:
				n.addHoldNeed(a, anyHolder, 0)
			}
		}
	}
	return n
}

// addHoldNeed makes a wait until the others' weight in a class is at most
// slack. If it is so already there is no need, so every need blocks at the cut.
func (n *net) addHoldNeed(a *ask, class gateClass, slack int64) {
	r := a.resource
	if r.holdings == nil {
		return
	}
	g := r.gates[class]
	if g == nil {
		g = n.gateArena.add(gate{})
		r.gates[class] = g
		for h := r.holdings; h != nil; h = h.nextOfResource {
			if weight := class.weight(h); weight > 0 {
				n.addStake(h.party, g, h, weight)
			}
		}
	}
	if allowance := class.weight(a.own) + slack; g.total > allowance {
		added := n.addNeed(a, holdNeed, g)
		added.allowance, added.counted = allowance, slack > 0
		a.heldUp = true
	}
}

func (n *net) addNeed(a *ask, kind needKind, g *gate) *need {
	slot := &a.party.endable
	if kind == outsideNeed && !a.resource.source.CanCancel {
		slot = &a.party.firm
	}
	if *slot == nil {
		*slot = n.demandArena.add(demand{party: a.party})
		n.demands = append(n.demands, *slot)
	}
	d := *slot
	added := n.needArena.add(need{demand: d, ask: a, gate: g, kind: kind, next: d.needs, nextOfGate: g.needs})
	d.needs, g.needs = added, added
	return added
}

func (n *net) addStake(p *party, g *gate, h *holding, weight int64) {
	added := n.stakeArena.add(stake{party: p, gate: g, holding: h, weight: weight, next: p.stakes, nextOfGate: g.stakes})
	p.stakes, g.stakes = added, added
	g.total += weight
}

func (n *net) selfGate(p *party) *gate {
	if p.self == nil {
		p.self = n.gateArena.add(gate{})
		n.addStake(p, p.self, nil, 1)
	}
	return p.self
}

func (n *net) counts(x *need) bool { return x.kind&n.kinds != 0 && !x.doubted }

func (n *net) nextStamp() int32 {
	n.stamp++
	return n.stamp
}

// live returns the demands that no verdict has ended.
func (n *net) live() []*demand {
	live := make([]*demand, 0, len(n.demands))
	for _, d := range n.demands {
		if !d.ended {
			live = append(live, d)
		}
	}
	return live
}

// holderWaits reports whether anyone who is in another's way waits too. Every
// cycle has such a party, since tickets order the soft edges.
func (n *net) holderWaits() bool {
	for _, p := range n.parties {
		if p.asks != nil && p.holdings != nil {
			return true
		}
	}
	return false
}

func (d *demand) isFirm() bool { return d == d.party.firm }
