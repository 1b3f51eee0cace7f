package waitgraph

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lockorder"
)

// shape is a cycle as the code that caused it would know it: without ids, with
// repeats taken out, and starting at the same place whoever the victim was.
type shape []shapeStep

// shapeStep is one leg of a shape. Its holder has what the step before asks for.
type shapeStep struct {
	move        // an example
	hash uint64 // of all that the methods below return
	// The kinds of the holder's name, of what it asks for, and of the call that it waits for.
	name, key, what string
	code            lockorder.Code
}

// movesOf returns what each holder of an incident's cycle does.
func movesOf(incident *wire.Incident) (moves []move) {
	cycle := incident.Cycle
	if len(cycle) == 0 {
		return nil
	}
	before, start := &cycle[len(cycle)-1], 0
	for i := range cycle {
		if cycle[i].Via != "" && i < len(cycle)-1 {
			continue
		}
		moves = append(moves, moveOf(cycle[start:i+1], before, incident.Final))
		before, start = &cycle[i], i+1
	}
	if len(cycle) < incident.Length && len(moves) > 2 { // where it was cut short, the ends do not meet
		return moves[1 : len(moves)-1]
	}
	return moves
}

// moveOf takes the steps of one leg, and the last step of the leg before.
func moveOf(steps []wire.Step, before *wire.Step, final bool) move {
	last := &steps[len(steps)-1]
	m := move{
		Name: steps[0].Name, HeldKey: before.Key, HeldSite: before.HeldSite, HoldsKey: isKeyMode(before.Mode),
		Key: last.Key, Mode: last.Mode, Site: last.Site, Source: last.Source, Final: final,
	}
	for _, link := range steps[:len(steps)-1] {
		m.InStatement = link.Via == wire.ViaStatement
		switch {
		case m.InStatement:
			m.Site = cmp.Or(last.Site, link.Site)
		case m.isDeclared():
		case link.Via == wire.ViaChild || link.What == wire.WhatDo:
			m.Via = wire.ViaChild
		default:
			m.Via, m.What, m.CallSite = link.Via, link.What, link.Site
		}
	}
	m.Upgrade = m.HoldsKey && m.isKey() && m.Key == m.HeldKey && !final && (!m.isDeclared() || m.isPool())
	return m
}

// isKeyMode reports whether a step with a mode waits for a key of lockd's.
func isKeyMode(mode string) bool { return mode != modeOutside && mode != wire.ModeConnection }

// order returns a move as the order of two keys.
func (m move) order() lockorder.Note {
	return lockorder.Note{
		Held: lockorder.Lock{Key: m.HeldKey, Site: m.HeldSite}, Asked: lockorder.Lock{Key: m.Key, Site: m.Site}, Name: m.Name,
	}
}

// codeOf returns the holder's own code, even if another service asks in its stead.
func (m move) codeOf() lockorder.Code {
	return lockorder.CodeOf(m.HeldSite, cmp.Or(m.CallSite, m.Site))
}

// digest appends the hashed fields of a step. Where the code is known, it tells more
// than the session's name does.
func (s *shapeStep) digest(d digest) digest {
	d = d.text(s.Mode)
	for _, text := range [...]string{cmp.Or(s.code.Place, s.name), s.key, s.source()} {
		d = append(append(d, text...), 0xff) // which UTF-8 never has
	}
	if s.Upgrade {
		d = d.text("upgrade")
	}
	if s.isLayered() {
		d = append(d.text(string(s.Via)), s.what...)
	}
	if s.Final {
		d = d.text("final")
	}
	return d
}

// shapeOf takes the repeats out of some steps.
func shapeOf(steps []shapeStep) (s shape) {
	var d digest
	for _, next := range steps {
		d = next.digest(d[:0])
		next.hash = d.sum()
		if len(s) == 0 || s[len(s)-1].hash != next.hash {
			s = append(s, next)
		}
	}
	if s.all(s[0].sameThing) { // who waits for whom is then a matter of chance
		slices.SortStableFunc(s, func(a, b shapeStep) int { return cmp.Compare(a.hash, b.hash) })
		return slices.CompactFunc(s, func(a, b shapeStep) bool { return a.hash == b.hash })
	}
	if s[0].hash == s[len(s)-1].hash {
		s = s[1:]
	}
	start, period := s.leastRotation()
	return slices.Concat(s[start:], s[:start])[:period]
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

func (m move) source() string   { return lockorder.Mask(m.Source) }
func (m move) isKey() bool      { return isKeyMode(m.Mode) }
func (m move) isOutside() bool  { return m.Mode == modeOutside }
func (m move) isLayered() bool  { return m.Via != "" }
func (m move) isDeclared() bool { return m.isLayered() && m.Via != wire.ViaChild }
func (m move) isPool() bool     { return m.Mode == wire.Permit.String() }

// isOrder reports whether the move is from one key of lockd's to another.
func (m move) isOrder() bool { return m.HoldsKey && m.isKey() && m.Key != m.HeldKey }
