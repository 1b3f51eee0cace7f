package waitgraph

import (
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// maxAliasSteps bounds a chain of aliases, which may form a circle.
const maxAliasSteps = 8

// alias is one source's word that a name means another, for all sources of its owner.
// It is hearsay, and a wait that needs it is confirmed only together with it.
type alias struct {
	*OutsideAlias
	source *source
}

// aliases has each name's alias. One that is given two meanings has none.
type aliases map[aliasName]alias

type aliasName struct{ owner, name string }

func aliasesOf(sources []*source) aliases {
	all := aliases{}
	for _, from := range sources {
		for i := range from.Aliases {
			a := &from.Aliases[i]
			name := aliasName{from.Owner, strings.TrimSpace(a.Given.Alias)}
			if other, given := all[name]; !given {
				all[name] = alias{a, from}
			} else if other.OutsideAlias != nil && other.Given.Name != a.Given.Name {
				all[name] = alias{}
			}
		}
	}
	return all
}

// resolve returns a wait with the names that its own stand for, and the aliases used.
func (all aliases) resolve(owner string, wait wire.SourceWait) (_ wire.SourceWait, used []alias) {
	for _, name := range [...]*string{&wait.Waiter, &wait.Blocker} {
		for range maxAliasSteps {
			a := all[aliasName{owner, strings.TrimSpace(*name)}]
			if a.OutsideAlias == nil {
				break
			}
			*name, used = a.Given.Name, append(used, a)
		}
	}
	return wait, used
}
