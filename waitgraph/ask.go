package waitgraph

import "github.com/lockd/lockd/api/wire"

// modeOutside stands for the mode of a wait that a source reported.
const modeOutside = "outside"

// ask is an askRef with its numbers looked up, for the code that describes it.
type ask struct {
	party    *party
	resource *resource
	claim    *wire.Claim  // nil outside lockd
	own      *wire.Hold   // what the party has of the key already
	outside  *OutsideWait // nil in lockd
}

func (s *scene) ask(i int32) ask {
	ref := &s.asks[i]
	a := ask{party: &s.parties[ref.party], resource: &s.resources[ref.resource], own: s.hold(ref.own)}
	if ref.outside {
		a.outside = s.outside[ref.index].OutsideWait
	} else {
		a.claim = &a.party.wait.Claims[ref.index]
	}
	return a
}

func (a ask) mode() string {
	if a.claim == nil {
		return modeOutside
	}
	return a.claim.Mode.String()
}

// waited compares instants of one node only, so clocks need not agree.
func (a ask) waited() wire.Duration {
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
