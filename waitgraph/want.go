package waitgraph

import "github.com/lockd/lockd/api/wire"

// modeOutside stands for the mode of a wait that a source reported.
const modeOutside = "outside"

// want is a wantRef with its numbers looked up, for the code that describes it.
type want struct {
	party    *party
	resource *resource
	claim    *wire.Claim  // nil outside lockd, and for a link
	own      *wire.Hold   // what the party has of the key already
	outside  *OutsideWait // nil in lockd
	link     *link
	pooled   *Await // a wait for a connection, whose claim is made up
	// checkout is that by which the blocker of an outside wait has its connection, or nil.
	checkout *Await
	aliases  []alias // that an outside wait needs
}

// noResource is what a link waits for.
var noResource = &resource{}

// want looks up a want by its number. Links have the negative ones.
func (s *indexedCut) want(i int32) want {
	if i < 0 {
		l := &s.links[^i]
		return want{party: &s.parties[l.party], resource: noResource, link: l}
	}
	ref := &s.wants[i]
	a := want{party: &s.parties[ref.party], resource: &s.resources[ref.resource], own: s.hold(ref.own)}
	switch {
	case ref.outside:
		wait := &s.outside[ref.index]
		a.outside, a.checkout, a.aliases = wait.OutsideWait, wait.checkout, wait.aliases
	case ref.pooled:
		a.pooled, a.claim = s.poolWaits[ref.index].await, &s.poolWaits[ref.index].claim
	default:
		a.claim = &a.party.wait.Claims[ref.index]
	}
	return a
}

// declared returns the declaration of a wait, or nil if it needs none.
func (a want) declared() *Await {
	if a.link != nil {
		return a.link.await
	}
	return a.pooled
}

func (a want) mode() string {
	switch {
	case a.pooled != nil:
		return wire.ModeConnection
	case a.link != nil:
		return ""
	case a.outside != nil:
		return modeOutside
	}
	return a.claim.Mode.String()
}

// heldMode names the mode of a hold that is in the way of a.
func (a want) heldMode(held *wire.Hold) string {
	if a.pooled != nil {
		return wire.ModeConnection
	}
	return held.Mode.String()
}

// site tells where the party waits, if it has said.
func (a want) site() string {
	switch {
	case a.declared() != nil:
		return a.declared().Site
	case a.claim != nil:
		return a.party.wait.Site
	}
	return ""
}

// waited compares instants of one node only, so clocks need not agree. A cut
// does not tell how long a parent has waited for its children.
func (a want) waited() wire.Duration {
	switch {
	case a.declared() != nil:
		return max(0, a.party.home.Time.Sub(a.declared().Since))
	case a.claim != nil:
		return max(0, a.party.home.Time.Sub(a.party.wait.Since))
	case a.outside != nil:
		return max(0, a.resource.source.node.Time.Sub(a.outside.Since))
	}
	return 0
}

// permits returns how many a party waits for, or 0 unless it waits for a pool.
func (a want) permits() uint32 {
	if a.claim == nil || a.claim.Mode != wire.Permit {
		return 0
	}
	return uint32(permitCount(a.claim.Count))
}

// permitsOf returns how many permits a hold has, or 0 unless it is of a pool.
func permitsOf(hold *wire.Hold) uint32 {
	if hold == nil || hold.Mode != wire.Permit {
		return 0
	}
	return uint32(permitCount(hold.Count))
}

func (h holding) mode() string {
	if h.hold == nil {
		return modeOutside
	}
	return h.hold.Mode.String()
}
