package waitgraph

import (
	"cmp"
	"math"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// scene is a cut with its names resolved. A cut may come from a file, so what
// no node would report, such as a session that waits twice, is left out here,
// and the rest of the package can rely on that.
type scene struct {
	cut       *Cut
	parties   []*party
	resources []*resource
	sources   []*source
	outside   []*ask
	queued    bool // some key has two waiters

	sessions map[wire.SessionID]*party
	keys     map[string]*resource

	partyArena    arena[party]
	resourceArena arena[resource]
	holdingArena  arena[holding]
	askArena      arena[ask]
}

// party is a session, or a name that sources share.
type party struct {
	*Party
	home     *Report // nil if only sources name it
	wait     *Wait
	asks     *ask
	holdings *holding
	outside  bool // it is no session, and Name is the shared name
	partyState
}

// resource is a key, a pool, or something outside lockd that is waited for.
type resource struct {
	name     string
	source   *source // nil for a key or pool
	holdings *holding
	asker    *party // the latest
	waiters  int32
	index    int32 // in scene.resources
	gates    [gateClasses]*gate
}

// holding is a party's hold on a resource.
type holding struct {
	party          *party
	resource       *resource
	hold           *wire.Hold // nil outside lockd
	nextOfParty    *holding
	nextOfResource *holding
}

// ask is one claim of a waiting request, or one wait that a source reported.
type ask struct {
	party    *party
	resource *resource
	claim    *wire.Claim  // nil outside lockd
	own      *holding     // what the party has of the key already
	outside  *OutsideWait // nil in lockd
	blocker  *party       // nil in lockd
	next     *ask         // of the party
	heldUp   bool         // a hold on the key is in its way
}

// source is a Source, with the report of the node that it reports to.
type source struct {
	*Source
	node *Report
}

// youngest is the start of a party that gave none.
const youngest = wire.Instant(math.MaxInt64)

func newScene(cut *Cut) *scene {
	waits := 0
	for i := range cut.Reports {
		waits += len(cut.Reports[i].Waits)
	}
	s := &scene{
		cut:       cut,
		parties:   make([]*party, 0, waits+1),
		resources: make([]*resource, 0, waits),
		sessions:  make(map[wire.SessionID]*party, waits),
		keys:      make(map[string]*resource, waits),
	}
	for i := range cut.Reports {
		s.addWaits(&cut.Reports[i])
	}
	for i := range cut.Reports {
		s.addHoldings(&cut.Reports[i])
	}
	for _, p := range s.parties {
		p.linkHoldings()
	}
	s.addSources()
	return s
}

func (s *scene) session(described *Party, home *Report) *party {
	p := s.sessions[described.Session]
	if p == nil {
		p = s.addParty(party{Party: described, home: home})
		s.sessions[described.Session] = p
	}
	return p
}

func (s *scene) addParty(value party) *party {
	p := s.partyArena.add(value)
	s.parties = append(s.parties, p)
	return p
}

func (s *scene) addResource(name string, from *source) *resource {
	r := s.resourceArena.add(resource{name: name, source: from, index: int32(len(s.resources))})
	s.resources = append(s.resources, r)
	return r
}

func (s *scene) addWaits(report *Report) {
	for i := range report.Waits {
		wait := &report.Waits[i]
		p := s.session(&wait.Party, report)
		if p.wait != nil {
			continue
		}
		p.wait = wait
		for j := range wait.Claims {
			claim := &wait.Claims[j]
			r := s.keys[claim.Key]
			if r == nil {
				r = s.addResource(claim.Key, nil)
				s.keys[claim.Key] = r
			}
			if r.asker != p {
				r.asker = p
				r.waiters++
				s.queued = s.queued || r.waiters > 1
				p.asks = s.askArena.add(ask{party: p, resource: r, claim: claim, next: p.asks})
			}
		}
	}
}

func (s *scene) addHoldings(report *Report) {
	for i := range report.Holdings {
		reported := &report.Holdings[i]
		if r := s.keys[reported.Hold.Key]; r != nil {
			p := s.session(&reported.Party, report)
			p.holdings = s.holdingArena.add(holding{party: p, resource: r, hold: &reported.Hold, nextOfParty: p.holdings})
		}
	}
}

// linkHoldings enters all of a party's holdings with their keys at once, so
// that each is first in its key's list when the party's own asks look for it.
func (p *party) linkHoldings() {
	for h := p.holdings; h != nil; h = h.nextOfParty {
		if first := h.resource.holdings; first == nil || first.party != p {
			h.nextOfResource, h.resource.holdings = first, h
		}
	}
	for a := p.asks; a != nil; a = a.next {
		if first := a.resource.holdings; first != nil && first.party == p {
			a.own = first
		}
	}
}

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

// byValue orders parties from the most to the least valuable.
func byValue(a, b *party) int {
	switch {
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.StartedAt != b.StartedAt:
		return cmp.Compare(a.StartedAt, b.StartedAt)
	case a.Session == b.Session:
		return strings.Compare(a.Name, b.Name)
	case b.outside || !a.outside && a.Session.Less(b.Session):
		return -1
	}
	return 1
}

// modeOutside stands for the mode of a wait that a source reported.
const modeOutside = "outside"

func (a *ask) mode() string {
	if a.claim == nil {
		return modeOutside
	}
	return a.claim.Mode.String()
}

// waited compares instants of one node only, so clocks need not agree.
func (a *ask) waited() wire.Duration {
	if a.claim == nil {
		return max(0, a.resource.source.node.Time.Sub(a.outside.Since))
	}
	return max(0, a.party.home.Time.Sub(a.party.wait.Since))
}

func (h *holding) mode() string {
	if h.hold == nil {
		return modeOutside
	}
	return h.hold.Mode.String()
}

func (h *holding) age() wire.Duration { return max(0, h.party.home.Time.Sub(h.hold.Since)) }

func (r *resource) sourceName() string {
	if r.source == nil {
		return ""
	}
	return r.source.Name
}
