// Package teams says how the names of a node's tokens share it. It is pure, so that the
// lock manager and the API can divide their limits by one rule.
package teams

import (
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// Everyone, among a team's Victims, stands for every name.
const Everyone = "*"

// Team is what the tokens of one name are allowed together.
type Team struct {
	Share
	// Victims are the other names whose sessions its sources may make victims.
	Victims []string
	// IsClient tells that room is kept for it in each of the node's limits.
	IsClient bool
}

// Share is what a team may have in the whole cluster. A zero field is no limit.
type Share struct {
	Sessions, Holds int64
	TTL             wire.Duration
}

// Teams are all the names that have a token. The zero value is a node without tokens.
// Nobody changes them once they are made.
type Teams struct {
	byName  map[string]Team
	clients []string
}

// New returns the teams with these names.
func New(byName map[string]Team) Teams {
	t := Teams{byName: byName}
	for _, name := range t.Names() {
		if byName[name].IsClient {
			t.clients = append(t.clients, name)
		}
	}
	return t
}

// Names returns the names, in order.
func (t Teams) Names() []string { return slices.Sorted(maps.Keys(t.byName)) }

// Of returns the team with a name, or the zero Team.
func (t Teams) Of(name string) Team { return t.byName[name] }

// Has reports whether a name has a token.
func (t Teams) Has(name string) bool {
	_, known := t.byName[name]
	return known
}

// AreSeveral reports whether there is more than one name.
func (t Teams) AreSeveral() bool { return len(t.byName) > 1 }

// floorsPerLimit makes the floors of all names add up to a quarter of a limit.
const floorsPerLimit = 4

// floor returns how much of a limit each name can always have.
func (t Teams) floor(limit int64) int64 {
	if !t.AreSeveral() {
		return 0
	}
	return max(1, limit/floorsPerLimit/int64(len(t.byName)))
}

// MostKept returns the most of a limit that Allows keeps from anyone.
func (t Teams) MostKept(limit int64) int64 { return t.floor(limit) * int64(len(t.clients)) }

// Allows reports whether a name may take more of a limit, of which total is in use.
//
// Each name can always have its floor. For a client that much is kept free, so the
// limit holds. For an operator or a viewer it comes on top, so that a cluster with one
// client's name can give it everything.
func (t Teams) Allows(name string, more, total, limit int64, usedBy func(name string) int64) bool {
	if total+more <= limit-t.MostKept(limit) {
		return true
	}
	floor := t.floor(limit)
	if t.Has(name) && usedBy(name)+more <= floor {
		return true
	}
	for _, other := range t.clients {
		if other != name {
			total += max(0, floor-usedBy(other))
		}
	}
	return total+more <= limit
}
