package waitgraph

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// party is a session, or a name that sources share.
type party struct {
	*Party
	home          *Report // nil if only sources name it
	wait          *Wait
	kin           *kin
	claims        span    // of indexedCut.wants
	waiting       bool    // for a key, a child or a certain call, or outside lockd
	outside       bool    // it is no session, and Name is the shared name
	blockedByHold bool    // a hold is in the way of its request
	moved         bool    // by this round
	sparedBy      *source // a source of its deadlock that may not make it a victim, or nil
	ended         waitClass
	note          string // what a source says about it
}

// youngest is the start of a party that gave none.
const youngest = wire.Instant(math.MaxInt64)

func (p *party) id() string {
	if p.outside {
		return p.Name
	}
	return p.Session.String()
}

func (p *party) nodeName() string {
	if p.home == nil {
		return ""
	}
	return p.home.Name
}

func (p *party) labels() map[string]string { return wire.WithProcess(p.Labels, p.Process) }

// age tells how long the party has had one of its holds.
func (p *party) age(hold *wire.Hold) wire.Duration { return max(0, p.home.Time.Sub(hold.Since)) }

// byValue orders parties from the most to the least valuable.
func byValue(a, b *party) int {
	switch {
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.StartedAt != b.StartedAt:
		return cmp.Compare(a.StartedAt, b.StartedAt)
	case a.depth() != b.depth():
		return cmp.Compare(a.depth(), b.depth()) //plant:negate outermost-is-the-victim
	case a.Session == b.Session:
		return strings.Compare(a.Name, b.Name)
	case b.outside || !a.outside && a.Session.Less(b.Session):
		return -1
	}
	return 1
}

// sortByValue puts members of a graph in the order of byValue. It sorts copies of
// what decides nearly every comparison, to stay in the cache.
func (n *needGraph) sortByValue(members []int32) {
	type rank struct {
		priority int64
		started  wire.Instant
		member   int32
	}
	ranks := make([]rank, len(members))
	for i, member := range members {
		p := n.party(member)
		ranks[i] = rank{p.Priority, p.StartedAt, member}
	}
	slices.SortFunc(ranks, func(a, b rank) int {
		switch {
		case a.priority != b.priority:
			return cmp.Compare(b.priority, a.priority)
		case a.started != b.started:
			return cmp.Compare(a.started, b.started)
		}
		return byValue(n.party(a.member), n.party(b.member))
	})
	for i, r := range ranks {
		members[i] = r.member
	}
}
