package waitgraph

import "github.com/lockd/lockd/api/wire"

// modeOutside stands for the mode of a wait that a source reported.
const modeOutside = "outside"

// want is a wantRef with its numbers looked up, for the code that describes it.
type want struct {
	party    *party
	resource *resource
	claim    *wire.Claim  // nil outside lockd
	own      *wire.Hold   // what the party has of the key already
	outside  *OutsideWait // nil in lockd
}

func (s *indexedCut) want(i int32) want {
	ref := &s.wants[i]
	a := want{party: &s.parties[ref.party], resource: &s.resources[ref.resource], own: s.hold(ref.own)}
	if ref.outside {
		a.outside = s.outside[ref.index].OutsideWait
	} else {
		a.claim = &a.party.wait.Claims[ref.index]
	}
	return a
}

func (a want) mode() string {
	if a.claim == nil {
		return modeOutside
	}
	return a.claim.Mode.String()
}

// waited compares instants of one node only, so clocks need not agree.
func (a want) waited() wire.Duration {
	if a.claim == nil {
		return max(0, a.resource.source.node.Time.Sub(a.outside.Since))
	}
	return max(0, a.party.home.Time.Sub(a.party.wait.Since))
}

func (h holding) mode() string {
	if h.hold == nil {
		return modeOutside
	}
	return h.hold.Mode.String()
}
