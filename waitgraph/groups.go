package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lockorder"
)

// minCrowd is the least number of parties that are drawn as one figure, a crowd,
// when they wait for and hold the same things.
const minCrowd = 4

// group is the parties that one figure shows: a crowd, or a single one.
type group struct {
	members  []int32
	position uint64 // a hash of what they wait for and hold
	id       string // once drawn
	ties     []tie  // at most maxNeighbors to callees, and one to a parent and to a caller
}

// tie is a link, as one of the two groups that it joins sees it.
type tie struct {
	*link
	caller, callee *group
}

// tieGroups notes the links between groups.
func (d *drawer) tieGroups(groupOf []*group) {
	if len(d.links) == 0 {
		return
	}
	done := make([]bool, len(d.callees.spans))
	for i := range d.links {
		l, caller := &d.links[i], groupOf[d.links[i].party]
		callees := d.callees.at(l.callees)
		if done[l.callees] {
			callees = callees[:1]
		}
		for _, p := range callees {
			t := tie{l, caller, groupOf[p]}
			if t.callee.members[0] != p {
				continue
			}
			if !done[l.callees] {
				t.callee.ties = append(t.callee.ties, t)
			}
			if len(caller.ties) < maxNeighbors {
				caller.ties = append(caller.ties, t)
			}
		}
		done[l.callees] = true
	}
}

// groups folds the parties in the same position. Crowds come first, largest first.
func (d *drawer) groups() []group {
	numbers := make(map[uint64]int32, len(d.parties))
	var positions []uint64
	linked := d.linkPositions()
	parties, numberOf := make([]int32, len(d.parties)), make([]int32, len(d.parties))
	for p := range int32(len(parties)) {
		position := d.position(p) + linked[p]
		number, known := numbers[position]
		if !known {
			number, positions = int32(len(positions)), append(positions, position)
			numbers[position] = number
		}
		parties[p], numberOf[p] = p, number
	}
	sorted := sortInto(parties, len(positions), func(p *int32) int32 { return numberOf[*p] })
	var crowds, singles []group
	for number, position := range positions {
		members := sorted.at(int32(number))
		if len(members) >= minCrowd {
			crowds = append(crowds, group{members: members, position: position})
			continue
		}
		for single := range slices.Chunk(members, 1) {
			singles = append(singles, group{members: single})
		}
	}
	slices.SortStableFunc(crowds, func(a, b group) int { return len(b.members) - len(a.members) })
	return append(crowds, singles...)
}

// linkPositions returns, by party, what keeps a caller out of every crowd, and
// callees out of those of other callers.
func (d *drawer) linkPositions() []uint64 {
	sums, done := make([]uint64, len(d.parties)), make([]bool, len(d.callees.spans))
	for _, l := range d.links {
		caller := digest{}.text(d.parties[l.party].id())
		sums[l.party] += caller.sum()
		if !done[l.callees] {
			done[l.callees] = true
			if l.await != nil {
				caller = caller.text(string(l.await.Call))
			}
			callee := caller.text("callee").sum()
			for _, p := range d.callees.at(l.callees) {
				sums[p] += callee
			}
		}
	}
	return sums
}

func (d *drawer) position(p int32) (sum uint64) {
	var buffer [128]byte
	for _, i := range d.wantsOf.at(p) {
		a := d.want(i)
		sum += a.resource.identify(buffer[:0]).text(ArrowWaits).text(a.mode()).number(uint64(a.permits())).sum()
	}
	for _, h := range d.holdings.at(p) {
		sum += d.resources[h.resource].identify(buffer[:0]).text(ArrowHeld).text(h.mode()).number(uint64(permitsOf(h.hold))).sum()
	}
	if d.deadlocks[p] != 0 {
		sum++
	}
	return sum
}

// identify adds what tells the resource from all others, in any cut.
func (r *resource) identify(d digest) digest {
	d = d.text(r.name)
	if r.pool != "" {
		d = d.text(string(r.pool))
	}
	if r.source != nil {
		d = d.text(r.source.Name).number(uint64(r.source.node.Node))
	}
	return d
}

func (d *drawer) longestWait(g *group) (waited wire.Duration) {
	for _, p := range g.members {
		for _, a := range d.wantsOf.at(p) {
			waited = max(waited, d.want(a).waited())
		}
	}
	return waited
}

// commonName returns the members' masked name, or "" if they differ in it.
func (d *drawer) commonName(g *group) string {
	name := lockorder.MaskName(d.parties[g.members[0]].Name)
	for _, p := range g.members[1:] {
		other := d.parties[p].Name
		if other != d.parties[g.members[0]].Name && lockorder.MaskName(other) != name {
			return ""
		}
	}
	return name
}
