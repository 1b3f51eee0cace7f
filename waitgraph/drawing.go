package waitgraph

import "strconv"

// Bounds of a Drawing.
const (
	maxFigures   = 150
	maxArrows    = 600
	maxNeighbors = 12 // drawn on each side of one resource
)

// drawnResource is a resource with the groups around it.
type drawnResource struct {
	waiters, holders []*group // at most maxNeighbors each
	deadlocked       bool
	id               string // once drawn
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
			d.drawnResources[a.resource].deadlocked = true
		}
	}
	return d
}

// draw draws deadlocks first, then the resources in the order given. It follows
// each chain towards its holders before it starts another, so that what fits is
// connected.
func (d *drawer) draw(ranked []int32) Drawing {
	groups := d.groups()
	d.tieGroups(groups)
	for _, deadlocked := range [...]bool{true, false} {
		for i := range groups {
			if g := &groups[i]; (d.deadlocks[g.members[0]] != 0) == deadlocked {
				d.place(g)
			}
		}
	}
	for _, deadlocked := range [...]bool{true, false} {
		for _, r := range ranked {
			if d.drawnResources[r].deadlocked == deadlocked && d.hasRoom() {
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

func (d *drawer) drawChain(start int32) {
	for chain := []int32{start}; len(chain) > 0 && d.hasRoom(); chain = chain[1:] {
		at := &d.drawnResources[chain[0]]
		if at.id != "" {
			continue
		}
		d.drawResource(chain[0])
		first := len(d.drawn)
		for i := range maxNeighbors {
			if i < len(at.waiters) {
				d.drawGroup(at.waiters[i])
			}
			if i < len(at.holders) {
				d.drawGroup(at.holders[i])
				chain = d.appendWanted(chain, at.holders[i])
			}
		}
		for i := first; i < len(d.drawn); i++ { // which grows
			for _, t := range d.drawn[i].ties {
				d.drawGroup(t.caller)
				d.drawGroup(t.callee)
				chain = d.appendWanted(chain, t.callee)
			}
		}
	}
}

func (d *drawer) appendWanted(resources []int32, g *group) []int32 {
	wants := d.wantsOf.at(g.members[0])
	for _, a := range wants[:min(len(wants), maxNeighbors)] {
		resources = append(resources, d.wants[a].resource)
	}
	return resources
}

func (d *drawer) drawResource(r int32) {
	key, at := d.keys[r], &d.drawnResources[r]
	at.id = "key:" + hashID(d.resources[r].identify(nil).sum())
	d.Figures = append(d.Figures, Figure{
		ID: at.id, Kind: key.Kind, Label: key.Key, Source: key.Source, Limit: key.Limit, Held: key.Held,
		Waited: key.Waited, Deadlocked: at.deadlocked, Outside: key.Kind == KindOutside,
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
	add := func(from, to, kind, mode string, at *drawnResource) {
		d.drawArrow(Arrow{From: from, To: to, Kind: kind, Mode: mode, Deadlocked: at.deadlocked && d.deadlocks[p] != 0})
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
		add(g.id, at.id, ArrowWaits, d.want(a).mode(), at)
	}
	for _, h := range d.holdings.at(p) {
		at := &d.drawnResources[h.resource]
		add(at.id, g.id, ArrowHeld, h.mode(), at)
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
