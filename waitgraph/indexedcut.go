package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// indexedCut is a cut with its names turned into numbers.
//
// A cut may come from a file, and have what no node would report, such as a session
// that waits twice. That is left out here, so the rest of the package can ignore it.
type indexedCut struct {
	cut       *Cut
	parties   []party
	resources []resource
	wants     []wantRef
	holdings  lists[holding] // by party
	sources   []*source
	outside   []outsideWait
	queued    bool // some key has two waiters

	layered bool    // some party is a child or has declared a wait
	lineage []int32 // if so, the parties, each followed by its descendants
	links   []link
	callees lists[int32] // the parties that links wait for

	poolWaits []poolWait
	poolNeeds []need // of those; holdGraph makes them
	// checkouts are, by party, those that are in somebody's way.
	checkouts map[int32][]*Await
}

// resource is a key, a pool, or something outside lockd that is waited for.
type resource struct {
	name    string
	source  *source  // nil for a key or pool
	pool    CallHash // of a pool of connections
	waiters int32

	permitHolders int32
	permits       uint64 // that they hold, not counting those borrowed
}

func (r *resource) countPermits(hold *wire.Hold) {
	count := permitsOf(hold)
	if count > 0 {
		r.permitHolders++
	}
	if count > 0 && !hold.Borrowed {
		r.permits += uint64(count)
	}
}

// holding is a party's hold on a resource.
type holding struct {
	party, resource int32
	hold            *wire.Hold // nil outside lockd
}

// wantRef is one claim of a waiting request, a wait for a connection, or a wait that
// a source reported. They are listed in that order.
type wantRef struct {
	party, resource int32
	index           int32 // in the party's claims, or in indexedCut.poolWaits or outside
	own             int32 // the party's holding of the key, or none
	mode            wire.Mode
	pooled, outside bool
	blockedByHold   bool // a hold on the key is in its way
	borrows         bool // it has no place in the key's queue
}

// indexer builds an indexedCut.
type indexer struct {
	*indexedCut
	sessions map[wire.SessionID]int32
	keys     map[string]int32
	held     []holding
	// declared has the declarations of each kind, as links without callees.
	declared    [wire.AwaitStatement + 1][]link
	connections connections
}

func indexCut(cut *Cut) *indexedCut {
	var waits, claims, holdings int
	for i := range cut.Reports {
		report := &cut.Reports[i]
		waits, holdings = waits+len(report.Waits), holdings+len(report.Holdings)
		for j := range report.Waits {
			claims += len(report.Waits[j].Claims)
		}
	}
	keys := min(claims, holdings+1) // a guess
	c := indexer{
		indexedCut: &indexedCut{cut: cut, parties: make([]party, 0, waits+1), resources: make([]resource, 0, keys), wants: make([]wantRef, 0, claims)},
		sessions:   make(map[wire.SessionID]int32, waits),
		keys:       make(map[string]int32, keys),
		held:       make([]holding, 0, holdings),
	}
	for i := range cut.Reports {
		c.addWaits(&cut.Reports[i])
	}
	c.countWaiters()
	for i := range cut.Reports {
		c.addHoldings(&cut.Reports[i])
	}
	for i := range cut.Reports {
		c.addOtherSessions(&cut.Reports[i])
	}
	c.addPoolWaits()
	c.addSources()
	c.addLinks()
	c.sortHoldings()
	return c.indexedCut
}

func (c *indexer) session(described *Party, home *Report) int32 {
	p, known := c.sessions[described.Session]
	if !known {
		p = c.addParty(party{Party: described, home: home})
		c.sessions[described.Session] = p
		c.layered = c.layered || described.Parent != wire.SessionID{}
	}
	return p
}

func (c *indexer) addParty(p party) int32 {
	c.parties = append(c.parties, p)
	return int32(len(c.parties) - 1)
}

func (c *indexer) resource(known map[string]int32, name string, from *source) int32 {
	r, ok := known[name]
	if !ok {
		r = int32(len(c.resources))
		known[name] = r
		c.resources = append(c.resources, resource{name: name, source: from})
	}
	return r
}

func (c *indexer) addWaits(report *Report) {
	for i := range report.Waits {
		wait := &report.Waits[i]
		p := c.session(&wait.Party, report)
		if c.parties[p].wait != nil {
			continue
		}
		for j := range wait.Claims {
			claim := &wait.Claims[j]
			c.wants = append(c.wants, wantRef{
				party: p, resource: c.resource(c.keys, claim.Key, nil), index: int32(j), own: none,
				mode: claim.Mode, borrows: slices.Contains(wait.Borrows, claim.Key),
			})
		}
		c.parties[p].wait = wait
	}
}

// countWaiters drops the claims that repeat a key, and gives each party the rest.
func (c *indexer) countWaiters() {
	type tally struct{ waiters, latest int32 }
	tallies, wants := make([]tally, len(c.resources)), c.wants[:0]
	for _, a := range c.wants {
		t, p := &tallies[a.resource], &c.parties[a.party]
		if t.waiters > 0 && t.latest == a.party {
			continue
		}
		*t = tally{t.waiters + 1, a.party}
		if !p.waiting {
			p.waiting, p.claims.from = true, int32(len(wants))
		}
		wants = append(wants, a)
		p.claims.to = int32(len(wants))
	}
	c.wants = wants
	for i, t := range tallies {
		c.resources[i].waiters = t.waiters
		c.queued = c.queued || t.waiters > 1
	}
}

func (c *indexer) addHoldings(report *Report) {
	for i := range report.Holdings {
		reported := &report.Holdings[i]
		if key, wanted := c.keys[reported.Hold.Key]; wanted {
			c.held = append(c.held, holding{c.session(&reported.Party, report), key, &reported.Hold})
		}
	}
}

func (c *indexer) addOtherSessions(report *Report) {
	for i := range report.Parties {
		c.session(&report.Parties[i], report)
	}
	for i := range report.Awaits {
		await := &report.Awaits[i]
		declared, kind := link{party: c.session(&await.Party, report), await: await}, await.kind()
		switch kind {
		case wire.AwaitCheckout:
			c.connections.checkouts.add(declared)
		case wire.AwaitStatement:
			c.connections.statements.add(declared)
		case wire.AwaitCall, wire.AwaitPool:
		default:
			continue
		}
		c.layered, c.declared[kind] = true, append(c.declared[kind], declared)
	}
}

// sortHoldings lists the holdings by party, once each, and shows every claim
// what its party has of the key already.
func (c *indexer) sortHoldings() {
	sorted := sortInto(c.held, len(c.parties), func(h *holding) int32 { return h.party })
	c.holdings = lists[holding]{make([]span, 0, len(c.parties)), c.held[:0]}
	after := make([]int32, len(c.resources)) // the place after each one's latest holding
	for p := range int32(len(c.parties)) {
		first := int32(len(c.holdings.items))
		for _, h := range sorted.at(p) {
			if after[h.resource] <= first {
				c.holdings.items = append(c.holdings.items, h)
				after[h.resource] = int32(len(c.holdings.items))
				c.resources[h.resource].countPermits(h.hold)
			}
		}
		c.holdings.endList()
		for i := c.parties[p].claims.from; i < c.parties[p].claims.to; i++ {
			if a := &c.wants[i]; after[a.resource] > first {
				a.own = after[a.resource] - 1
			}
		}
	}
}

// holderWaits reports whether anyone who holds what others want waits too.
// Every cycle has such a party, since tickets order the soft edges.
func (s *indexedCut) holderWaits() bool {
	for _, h := range s.holdings.items {
		if s.parties[h.party].waiting {
			return true
		}
	}
	return false
}

// hold returns the hold of a holding, which may be none.
func (s *indexedCut) hold(holding int32) *wire.Hold {
	if holding < 0 {
		return nil
	}
	return s.holdings.items[holding].hold
}

func (r *resource) sourceName() string {
	if r.source == nil {
		return ""
	}
	return r.source.Name
}
