package waitgraph

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// shape is a cycle as the code that caused it would know it: without ids, with
// repeats taken out, and starting at the same place whoever the victim was.
type shape []shapeStep

// shapeStep is one leg of a shape. Its holder has what the step before asks for.
// It leaves out how deep the links go, and who is on the way.
type shapeStep struct {
	hash   uint64 // of all that the methods below return
	want   *want  // an example
	holder *party
	// through is the first declared wait of the leg, or else its first link, or nil.
	through *link
	upgrade bool // it asks for more of the very key that it holds
	final   bool
	// inStatement tells that it waits in a statement that an adapter has declared.
	inStatement bool
}

func shapeOf(cycle []step, final bool) shape {
	s := make(shape, 0, min(len(cycle), maxClauses))
	var d digest
	before := &cycle[len(cycle)-1].want
	for rest := cycle; len(rest) > 0; {
		var l leg
		l, rest = firstLeg(rest)
		a := &l.last().want
		next := shapeStep{want: a, holder: l.holder(), through: l.through(), final: final}
		next.inStatement = len(l) > 1 && l[len(l)-2].link.via() == wire.ViaStatement
		next.upgrade = a.pooled == nil && a.claim != nil && a.resource == before.resource && !final && (!next.isDeclared() || next.isPool())
		d = d[:0].text(a.mode())
		for _, text := range [...]string{next.holder.Name, a.resource.name, a.resource.sourceName()} {
			d = append(appendMasked(d, text), 0xff) // which UTF-8 never has
		}
		if next.upgrade {
			d = d.text("upgrade")
		}
		if next.through != nil {
			d = appendMasked(d.text(string(next.through.via())), next.through.what())
		}
		if final {
			d = d.text("final")
		}
		next.hash = d.sum()
		if len(s) == 0 || s[len(s)-1].hash != next.hash {
			s = append(s, next)
		}
		before = a
	}
	if len(s) > 1 && s[0].hash == s[len(s)-1].hash {
		s = s[1:]
	}
	start, period := s.leastRotation()
	return slices.Concat(s[start:], s[:start])[:period]
}

func (l leg) through() (first *link) {
	for _, s := range l.links() {
		switch {
		case s.link.via() == wire.ViaStatement:
		case s.link.isHelper():
			first = cmp.Or(first, s.link)
		default:
			return s.link
		}
	}
	return first
}

// leastRotation returns where the least of the shape's rotations starts, and
// after how many steps the shape repeats itself. Two candidates are compared
// until they differ, which rules out every start that the greater has passed.
func (s shape) leastRotation() (start, period int) {
	n := len(s)
	i, j := 0, 1
	for matched := 0; j < n; {
		a, b := s[(i+matched)%n].hash, s[(j+matched)%n].hash
		switch {
		case a == b && matched == n-1:
			return i, j - i
		case a == b:
			matched++
		case a < b:
			j, matched = j+matched+1, 0
		default:
			i = max(i+matched+1, j)
			j, matched = i+1, 0
		}
	}
	return i, n
}

func (s shape) pattern() string {
	var d digest
	for _, step := range s {
		d = d.number(step.hash)
	}
	return fmt.Sprintf("%012x", d.sum()>>16)
}

func (s shape) before(i int) shapeStep { return s[(i+len(s)-1)%len(s)] }

func (s shapeStep) name() string     { return mask(s.holder.Name) }
func (s shapeStep) key() string      { return mask(s.want.resource.name) }
func (s shapeStep) source() string   { return mask(s.want.resource.sourceName()) }
func (s shapeStep) isOutside() bool  { return s.want.outside != nil }
func (s shapeStep) isDeclared() bool { return s.through != nil && !s.through.isHelper() }
func (s shapeStep) isPool() bool     { return s.want.mode() == wire.Permit.String() }
