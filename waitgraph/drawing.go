package waitgraph

import "strconv"

// Bounds of a Drawing.
const (
	maxFigures   = 150
	maxArrows    = 600
	maxNeighbors = 12 // drawn on each side of one resource
)

// site is a resource with the groups around it.
type site struct {
	waiters, holders []*group // at most maxNeighbors each
	deadlocked       bool
	id               string // once drawn
}

// drafter makes the Drawing of a scene.
type drafter struct {
	*scene
	Drawing
	keys   []ContendedKey
	knots  []int        // by party
	wants  lists[int32] // by party: its asks
	sites  []site       // by resource
	drawn  []*group
	arrows map[string]bool
}

func newDrafter(s *scene, keys []ContendedKey, knots []int, waiting int) *drafter {
	d := &drafter{
		scene: s, Drawing: Drawing{Figures: []Figure{}, Arrows: []Arrow{}, Hidden: waiting},
		keys: keys, knots: knots, sites: make([]site, len(keys)), arrows: map[string]bool{},
		wants: roomFor[int32](s.asks, len(s.parties), func(a *askRef) int32 { return a.party }),
	}
	heldIn := make([]int, len(keys)) // the knot of one of its holders
	for _, h := range s.holdings.items {
		heldIn[h.resource] = max(heldIn[h.resource], knots[h.party])
	}
	for i, a := range s.asks {
		d.wants.push(a.party, int32(i))
		if knot := knots[a.party]; knot != 0 && knot == heldIn[a.resource] {
			d.sites[a.resource].deadlocked = true
		}
	}
	return d
}

// draw draws deadlocks first, then the resources in the order given. It follows
// each chain towards its holders before it starts another, so that what fits is
// connected.
func (d *drafter) draw(ranked []int32) Drawing {
	groups := d.groups()
	for _, deadlocked := range [...]bool{true, false} {
		for i := range groups {
			if g := &groups[i]; (d.knots[g.members[0]] != 0) == deadlocked {
				d.place(g)
			}
		}
	}
	for _, deadlocked := range [...]bool{true, false} {
		for _, r := range ranked {
			if d.sites[r].deadlocked == deadlocked && d.hasRoom() {
				d.drawChain(r)
			}
		}
	}
	for _, g := range d.drawn {
		d.drawArrows(g)
	}
	return d.Drawing
}

// hasRoom reports whether a resource fits, with a waiter and a holder.
func (d *drafter) hasRoom() bool { return len(d.Figures)+3 <= maxFigures }

func (d *drafter) place(g *group) {
	join := func(side *[]*group) {
		if len(*side) < maxNeighbors {
			*side = append(*side, g)
		}
	}
	for _, h := range d.holdings.at(g.members[0]) {
		join(&d.sites[h.resource].holders)
	}
	for _, a := range d.wants.at(g.members[0]) {
		join(&d.sites[d.asks[a].resource].waiters)
	}
}

func (d *drafter) drawChain(start int32) {
	for chain := []int32{start}; len(chain) > 0 && d.hasRoom(); chain = chain[1:] {
		at := &d.sites[chain[0]]
		if at.id != "" {
			continue
		}
		d.drawResource(chain[0])
		for i := range maxNeighbors {
			if i < len(at.waiters) {
				d.drawGroup(at.waiters[i])
			}
			if i < len(at.holders) {
				d.drawGroup(at.holders[i])
				wants := d.wants.at(at.holders[i].members[0])
				for _, a := range wants[:min(len(wants), maxNeighbors)] {
					chain = append(chain, d.asks[a].resource)
				}
			}
		}
	}
}

func (d *drafter) drawResource(r int32) {
	key, at := d.keys[r], &d.sites[r]
	at.id = "key:" + hashID(d.resources[r].identify(nil).sum())
	d.Figures = append(d.Figures, Figure{
		ID: at.id, Kind: key.Kind, Label: key.Key, Source: key.Source, Limit: key.Limit, Held: key.Held,
		Waited: key.Waited, Deadlocked: at.deadlocked, Outside: key.Kind == KindOutside,
	})
}

func (d *drafter) drawGroup(g *group) {
	if g.id != "" || len(d.Figures) == maxFigures {
		return
	}
	p := &d.parties[g.members[0]]
	f := Figure{Waiting: p.waiting, Deadlocked: d.knots[g.members[0]] != 0, Outside: p.outside, Waited: d.longestWait(g)}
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

func (d *drafter) drawArrows(g *group) {
	p := g.members[0]
	add := func(from, to, kind, mode string, at *site) {
		if at.id == "" || len(d.Arrows) == maxArrows {
			return
		}
		if id := from + ">" + to; !d.arrows[id] {
			d.arrows[id] = true
			d.Arrows = append(d.Arrows, Arrow{ID: id, From: from, To: to, Kind: kind, Mode: mode, Deadlocked: at.deadlocked && d.knots[p] != 0})
		}
	}
	for _, a := range d.wants.at(p) {
		at := &d.sites[d.asks[a].resource]
		add(g.id, at.id, ArrowWaits, d.ask(a).mode(), at)
	}
	for _, h := range d.holdings.at(p) {
		at := &d.sites[h.resource]
		add(at.id, g.id, ArrowHeld, h.mode(), at)
	}
}

func hashID(sum uint64) string { return strconv.FormatUint(sum, 36) }
