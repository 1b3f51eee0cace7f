package waitgraph

import (
	"slices"
	"strconv"

	"github.com/lockd/lockd/api/wire"
)

// Bounds of a Drawing.
const (
	maxFigures   = 150
	maxArrows    = 600
	maxNeighbors = 12 // drawn on each side of one resource
	minCrowd     = 4
)

// group is the parties that one figure shows: a crowd, or a single one.
type group struct {
	members  []*party
	position uint64 // a hash of what they wait for and hold
	id       string // once drawn
}

// site is a resource with the groups around it.
type site struct {
	waiters, holders []*group // at most maxNeighbors each
	deadlocked       bool
	id               string // once drawn
}

type drafter struct {
	Drawing
	keys   []ContendedKey
	sites  []site // by resource.index
	drawn  []*group
	arrows map[string]bool
}

// draw draws deadlocks first, then the resources in the order given. It follows
// each chain towards its holders before it starts another, so that what fits is
// connected.
func draw(n *net, keys []ContendedKey, ranked []*resource, waiters int) Drawing {
	d := drafter{
		Drawing: Drawing{Figures: []Figure{}, Arrows: []Arrow{}, Hidden: waiters},
		keys:    keys, sites: make([]site, len(keys)), arrows: map[string]bool{},
	}
	for _, demand := range n.demands {
		for x := demand.needs; x != nil; x = x.next {
			if knot := demand.party.knot; knot != 0 && x.kind != queueNeed && x.gate.knot == knot {
				d.sites[x.ask.resource.index].deadlocked = true
			}
		}
	}
	groups := groupsOf(n.parties)
	for _, deadlocked := range [...]bool{true, false} {
		for _, g := range groups {
			if (g.members[0].knot != 0) == deadlocked {
				d.place(g)
			}
		}
	}
	for _, deadlocked := range [...]bool{true, false} {
		for _, r := range ranked {
			if d.sites[r.index].deadlocked == deadlocked {
				d.drawChain(r)
			}
		}
	}
	for _, g := range d.drawn {
		d.drawArrows(g)
	}
	return d.Drawing
}

// groupsOf folds the parties in the same position. Crowds come first, largest first.
func groupsOf(parties []*party) []*group {
	positions := make([]uint64, len(parties))
	counts := make(map[uint64]int, len(parties))
	for i, p := range parties {
		positions[i] = p.position()
		counts[positions[i]]++
	}
	var crowds, singles []*group
	var groups arena[group]
	crowdAt := map[uint64]*group{}
	for i, p := range parties {
		position := positions[i]
		if counts[position] < minCrowd {
			singles = append(singles, groups.add(group{members: parties[i : i+1]}))
			continue
		}
		if crowdAt[position] == nil {
			crowdAt[position] = groups.add(group{position: position})
			crowds = append(crowds, crowdAt[position])
		}
		crowdAt[position].members = append(crowdAt[position].members, p)
	}
	slices.SortStableFunc(crowds, func(a, b *group) int { return len(b.members) - len(a.members) })
	return append(crowds, singles...)
}

func (p *party) position() (sum uint64) {
	var buffer [128]byte
	d := digest(buffer[:0])
	for a := p.asks; a != nil; a = a.next {
		sum += d.text(ArrowWaits).text(a.mode()).text(a.resource.sourceName()).text(a.resource.name).sum()
	}
	for h := p.holdings; h != nil; h = h.nextOfParty {
		sum += d.text(ArrowHeld).text(h.mode()).text(h.resource.sourceName()).text(h.resource.name).sum()
	}
	if p.knot != 0 {
		sum++
	}
	return sum
}

func (d *drafter) place(g *group) {
	join := func(side *[]*group) {
		if len(*side) < maxNeighbors {
			*side = append(*side, g)
		}
	}
	p := g.members[0]
	for h := p.holdings; h != nil; h = h.nextOfParty {
		join(&d.sites[h.resource.index].holders)
	}
	for a := p.asks; a != nil; a = a.next {
		join(&d.sites[a.resource.index].waiters)
	}
}

func (d *drafter) drawChain(start *resource) {
	// A resource is drawn only with room for a waiter and a holder.
	for chain := []*resource{start}; len(chain) > 0 && len(d.Figures)+3 <= maxFigures; chain = chain[1:] {
		r := chain[0]
		at := &d.sites[r.index]
		if at.id != "" {
			continue
		}
		key := d.keys[r.index]
		at.id = "key:" + hashID(digest{}.text(key.Source).text(key.Key).sum())
		if r.source != nil {
			at.id += "@" + r.source.node.Node.String()
		}
		d.Figures = append(d.Figures, Figure{
			ID: at.id, Kind: key.Kind, Label: key.Key, Source: key.Source, Limit: key.Limit, Held: key.Held,
			Waited: key.Waited, Deadlocked: at.deadlocked, Outside: r.source != nil,
		})
		for i := range maxNeighbors {
			if i < len(at.waiters) {
				d.drawGroup(at.waiters[i])
			}
			if i < len(at.holders) {
				d.drawGroup(at.holders[i])
				for a, taken := at.holders[i].members[0].asks, 0; a != nil && taken < maxNeighbors; a, taken = a.next, taken+1 {
					chain = append(chain, a.resource)
				}
			}
		}
	}
}

func (d *drafter) drawGroup(g *group) {
	if g.id != "" || len(d.Figures) == maxFigures {
		return
	}
	p := g.members[0]
	f := Figure{Waiting: p.asks != nil, Deadlocked: p.knot != 0, Outside: p.outside, Waited: g.longestWait()}
	if len(g.members) == 1 {
		f.ID, f.Kind, f.Label, f.Session, f.Node = "session:"+p.id(), KindSession, p.Name, p.id(), p.nodeName()
	} else {
		f.ID, f.Kind, f.Label, f.Count = "crowd:"+hashID(g.position), KindCrowd, g.commonName(), len(g.members)
	}
	if f.Waiting {
		d.Hidden -= len(g.members)
	}
	g.id = f.ID
	d.Figures, d.drawn = append(d.Figures, f), append(d.drawn, g)
}

func (g *group) longestWait() (waited wire.Duration) {
	for _, p := range g.members {
		for a := p.asks; a != nil; a = a.next {
			waited = max(waited, a.waited())
		}
	}
	return waited
}

// commonName returns the members' masked name, or "" if they differ in it.
func (g *group) commonName() string {
	name := mask(g.members[0].Name)
	var other []byte
	for _, p := range g.members[1:] {
		if other = appendMasked(other[:0], p.Name); string(other) != name {
			return ""
		}
	}
	return name
}

func (d *drafter) drawArrows(g *group) {
	p := g.members[0]
	add := func(from, to, kind, mode string, at *site) {
		id := from + ">" + to
		if at.id != "" && !d.arrows[id] && len(d.Arrows) < maxArrows {
			d.arrows[id] = true
			d.Arrows = append(d.Arrows, Arrow{ID: id, From: from, To: to, Kind: kind, Mode: mode, Deadlocked: at.deadlocked && p.knot != 0})
		}
	}
	for a := p.asks; a != nil; a = a.next {
		at := &d.sites[a.resource.index]
		add(g.id, at.id, ArrowWaits, a.mode(), at)
	}
	for h := p.holdings; h != nil; h = h.nextOfParty {
		at := &d.sites[h.resource.index]
		add(at.id, g.id, ArrowHeld, h.mode(), at)
	}
}

func hashID(sum uint64) string { return strconv.FormatUint(sum, 36) }
