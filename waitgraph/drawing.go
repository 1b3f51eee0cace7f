package waitgraph

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/lockd/lockd/api/wire"
)

// Bounds of a Drawing.
const (
	maxFigures   = 250
	maxArrows    = 1000
	maxNeighbors = 12   // drawn with a resource, on each side of it
	maxMembers   = 2000 // named, of all crowds together
	crowdMembers = 200  // named, of one crowd
)

// turn is how many resources a tangle adds to the drawing before the next one may.
const turn = 12

// drawnResource is a resource with the groups around it.
type drawnResource struct {
	waiters, holders []*group // at most maxNeighbors each
	deadlock         int      // its number, or 0
	id               string   // once drawn
}

// drawer makes the Drawing of a cut.
type drawer struct {
	*indexedCut
	Drawing
	keys           []ContendedKey
	deadlocks      []int           // by party
	wantsOf        lists[int32]    // by party
	drawnResources []drawnResource // by resource
	drawn          []*group
	arrows         map[string]bool
}

func newDrawer(s *indexedCut, keys []ContendedKey, deadlocks []int, waiting int) *drawer {
	d := &drawer{
		indexedCut: s, Drawing: Drawing{Figures: []Figure{}, Arrows: []Arrow{}, Hidden: waiting},
		keys: keys, deadlocks: deadlocks, drawnResources: make([]drawnResource, len(keys)), arrows: map[string]bool{},
		wantsOf: roomFor[int32](s.wants, len(s.parties), func(a *wantRef) int32 { return a.party }),
	}
	heldIn := make([]int, len(keys)) // the deadlock of one of its holders
	for _, h := range s.holdings.items {
		heldIn[h.resource] = max(heldIn[h.resource], deadlocks[h.party])
	}
	for i, a := range s.wants {
		d.wantsOf.push(a.party, int32(i))
		if deadlock := deadlocks[a.party]; deadlock != 0 && deadlock == heldIn[a.resource] {
			d.drawnResources[a.resource].deadlock = deadlock
		}
	}
	return d
}

// draw starts at what holds others up, deadlocks and then roots, and works outwards.
// So a tangle that does not fit loses its far ends, and never its cause. Deadlocks
// and the top blockers take turns, so that one cannot crowd out the rest.
func (d *drawer) draw(ranked []int32, roots []root) Drawing {
	groupOf, top := d.placeGroups(), min(len(roots), maxListed)
	var frontiers [][]int32
	begun := map[int]bool{0: true}
	for _, r := range ranked {
		if deadlock := d.drawnResources[r].deadlock; !begun[deadlock] && len(d.Figures) < maxFigures/2 {
			begun[deadlock] = true
			frontiers = append(frontiers, d.spread([]int32{r}, turn))
		}
	}
	for _, r := range roots[:top] {
		frontiers = append(frontiers, d.spread(d.reach(nil, groupOf[r.member]), 1))
	}
	for ; len(frontiers) > 0 && d.hasRoom(); frontiers = frontiers[1:] {
		rest := d.spread(frontiers[0], turn)
		if len(rest) > 0 {
			frontiers = append(frontiers, rest)
		}
	}
	for i := top; i < len(roots) && d.hasRoom(); i++ {
		d.spread(d.reach(nil, groupOf[roots[i].member]), turn)
	}
	for _, r := range ranked { // what has no root, or is behind a waiter that was left out
		d.spread([]int32{r}, maxFigures)
	}
	d.nameMembers()
	for _, g := range d.drawn {
		d.drawArrows(g)
	}
	return d.Drawing
}

// placeGroups folds the parties into groups and puts those around their resources,
// the deadlocked ones first. It returns each party's group.
func (d *drawer) placeGroups() []*group {
	groups, groupOf := d.groups(), make([]*group, len(d.parties))
	for i := range groups {
		for _, p := range groups[i].members {
			groupOf[p] = &groups[i]
		}
	}
	d.tieGroups(groupOf)
	for _, deadlocked := range [...]bool{true, false} {
		for i := range groups {
			if g := &groups[i]; (d.deadlocks[g.members[0]] != 0) == deadlocked {
				d.place(g)
			}
		}
	}
	return groupOf
}

// hasRoom reports whether a resource fits, with a waiter and a holder.
func (d *drawer) hasRoom() bool { return len(d.Figures)+3 <= maxFigures }

func (d *drawer) place(g *group) {
	join := func(side *[]*group) {
		if len(*side) < maxNeighbors {
			*side = append(*side, g)
		}
	}
	for _, h := range d.holdings.at(g.members[0]) {
		join(&d.drawnResources[h.resource].holders)
	}
	for _, a := range d.wantsOf.at(g.members[0]) {
		join(&d.drawnResources[d.wants[a].resource].waiters)
	}
}

// spread draws up to count resources of a frontier, each with the groups around it,
// whose other resources join the frontier. It returns what is left.
func (d *drawer) spread(frontier []int32, count int) []int32 {
	isDrawn := func(r int32) bool { return d.drawnResources[r].id != "" }
	for ; count > 0 && d.hasRoom(); count-- {
		frontier = slices.DeleteFunc(frontier, isDrawn)
		if len(frontier) == 0 {
			break
		}
		next := frontier[max(0, slices.IndexFunc(frontier, func(r int32) bool { return d.drawnResources[r].deadlock != 0 }))]
		d.drawResource(next)
		at := &d.drawnResources[next]
		for i := range maxNeighbors {
			if i < len(at.holders) {
				frontier = d.reach(frontier, at.holders[i])
			}
			if i < len(at.waiters) {
				frontier = d.reach(frontier, at.waiters[i])
			}
		}
	}
	return frontier
}

// reach draws a group with its callers and callees, and adds their resources to a frontier.
func (d *drawer) reach(frontier []int32, start *group) []int32 {
	first := len(d.drawn)
	d.drawGroup(start)
	for i := first; i < len(d.drawn); i++ { // which grows
		frontier = append(frontier, d.resourcesOf(d.drawn[i])...)
		for _, t := range d.drawn[i].ties {
			d.drawGroup(t.caller)
			d.drawGroup(t.callee)
		}
	}
	return frontier
}

// resourcesOf returns what a group waits for and holds, as far as that could fit. Of
// what it holds, the resource with most waiters comes first.
func (d *drawer) resourcesOf(g *group) (resources []int32) {
	wants := d.wantsOf.at(g.members[0])
	for _, a := range wants[:min(len(wants), maxNeighbors)] {
		resources = append(resources, d.wants[a].resource)
	}
	wanted := len(resources)
	for _, h := range d.holdings.at(g.members[0]) {
		resources = append(resources, h.resource)
	}
	slices.SortStableFunc(resources[wanted:], func(a, b int32) int { return cmp.Compare(d.keys[b].Waiters, d.keys[a].Waiters) })
	return resources[:min(len(resources), maxFigures/2)]
}

// nameMembers lists the members of each crowd, as many as its share allows.
func (d *drawer) nameMembers() {
	crowds := map[string]*group{}
	for _, g := range d.drawn {
		if len(g.members) > 1 {
			crowds[g.id] = g
		}
	}
	for i := range d.Figures {
		f := &d.Figures[i]
		if f.Kind != KindCrowd {
			continue
		}
		for _, p := range crowds[f.ID].members[:min(f.Count, crowdMembers, maxMembers/len(crowds))] {
			f.Members = append(f.Members, Member{d.parties[p].id(), d.parties[p].Name})
		}
	}
}

func (d *drawer) drawResource(r int32) {
	key, at := d.keys[r], &d.drawnResources[r]
	at.id = "key:" + hashID(d.resources[r].identify(nil).sum())
	d.Figures = append(d.Figures, Figure{
		ID: at.id, Kind: key.Kind, Label: key.Key, Source: key.Source, Limit: key.Limit, Held: key.Held,
		Holders: key.Holders, Waiters: key.Waiters,
		Waited: key.Waited, Deadlocked: at.deadlock != 0, Outside: key.Kind == KindOutside,
	})
}

func (d *drawer) drawGroup(g *group) {
	if g.id != "" || len(d.Figures) == maxFigures {
		return
	}
	p := &d.parties[g.members[0]]
	f := Figure{Waiting: p.waiting, Deadlocked: d.deadlocks[g.members[0]] != 0, Outside: p.outside, Waited: d.longestWait(g)}
	if len(g.members) == 1 {
		f.ID, f.Kind, f.Label, f.Session, f.Node = "session:"+p.id(), KindSession, p.Name, p.id(), p.nodeName()
	} else {
		f.ID, f.Kind, f.Label, f.Count = "crowd:"+hashID(g.position), KindCrowd, d.commonName(g), len(g.members)
	}
	if f.Waiting {
		d.Hidden -= len(g.members)
	}
	g.id = f.ID
	d.Figures, d.drawn = append(d.Figures, f), append(d.drawn, g)
}

func (d *drawer) drawArrows(g *group) {
	p := g.members[0]
	add := func(from, to, kind, mode string, permits uint32, at *drawnResource) {
		d.drawArrow(Arrow{From: from, To: to, Kind: kind, Mode: mode, Count: permits, Deadlocked: at.deadlock != 0 && d.deadlocks[p] != 0})
	}
	for _, t := range g.ties {
		deadlock := d.deadlocks[t.party]
		d.drawArrow(Arrow{
			From: t.caller.id, To: t.callee.id, Kind: string(t.via()), What: t.what(), Uncertain: t.uncertain(),
			Deadlocked: deadlock != 0 && deadlock == d.deadlocks[t.callee.members[0]] && !t.uncertain(),
		})
	}
	for _, a := range d.wantsOf.at(p) {
		at := &d.drawnResources[d.wants[a].resource]
		add(g.id, at.id, ArrowWaits, d.want(a).mode(), d.want(a).permits(), at)
	}
	for _, h := range d.holdings.at(p) {
		at := &d.drawnResources[h.resource]
		mode := h.mode()
		if d.keys[h.resource].Kind == KindConnections {
			mode = wire.ModeConnection
		}
		add(at.id, g.id, ArrowHeld, mode, permitsOf(h.hold), at)
	}
}

// drawArrow adds an arrow once, if both its ends are drawn.
func (d *drawer) drawArrow(a Arrow) {
	a.ID = a.From + ">" + a.To
	if a.From != "" && a.To != "" && len(d.Arrows) < maxArrows && !d.arrows[a.ID] {
		d.arrows[a.ID] = true
		d.Arrows = append(d.Arrows, a)
	}
}

func hashID(sum uint64) string { return strconv.FormatUint(sum, 36) }
