package lockorder

import (
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// maxGates bounds a note's gates. Half are the session's oldest holds, and half its newest.
const maxGates = 8

// appendGates appends the gates of a session that has holds, one of which is held.
func appendGates(gates []Gate, holds []Lock, held, asked string) []Gate {
	for _, h := range holds {
		if h.Mode != wire.Exclusive {
			continue
		}
		if len(gates) == maxGates {
			gates = slices.Delete(gates, maxGates/2, maxGates/2+1)
		}
		gates = append(gates, Gate{Key: h.Key, Same: true})
	}
	for i := range gates {
		g := &gates[i]
		_, id, _ := cutID(g.Key)
		g.WithHeld, g.WithAsked = g.Key != held && hasWord(held, id), hasWord(asked, id)
	}
	return gates
}

// cutID cuts a key around the last word that has a digit, or else around its last word.
func cutID(key string) (before, id, after string) {
	c, from, to, numbered := cutterOf(key), 0, 0, false
	for at, n := 0, 0; at < len(key); n++ {
		start, end := nextPart(c, key[at:], n)
		word := key[at+start : at+end]
		hasDigit := leading(word, func(b byte) bool { return !isDigit(b) }) < len(word)
		if hasDigit || !numbered {
			from, to, numbered = at+start, at+end, hasDigit
		}
		at += end
	}
	return key[:from], key[from:to], key[to:]
}

func hasWord(key, word string) bool {
	for at := 0; word != ""; at++ {
		i := strings.Index(key[at:], word)
		if i < 0 {
			break
		}
		at += i
		if end := at + len(word); (at == 0 || !isAlphanumeric(key[at-1])) && (end == len(key) || !isAlphanumeric(key[end])) {
			return true
		}
	}
	return false
}

// alike reports whether two keys differ at most in their ids.
func alike(a, b string) bool {
	beforeA, _, afterA := cutID(a)
	beforeB, _, afterB := cutID(b)
	return beforeA == beforeB && afterA == afterB
}

// narrow keeps of what a note says only what is also true of another occasion, and
// reports whether that is less.
func (n *Note) narrow(gates []Gate, sorted Sorting) bool {
	var room [maxGates]Gate
	kept := room[:0]
	for _, g := range n.Gates {
		both := Gate{Key: g.Key}
		for _, h := range gates {
			both.Same = both.Same || g.Same && h.Same && g.Key == h.Key
			withHeld, withAsked := g.WithHeld && h.WithHeld, g.WithAsked && h.WithAsked
			if (withHeld || withAsked) && alike(g.Key, h.Key) {
				both.WithHeld, both.WithAsked = both.WithHeld || withHeld, both.WithAsked || withAsked
			}
		}
		if both != (Gate{Key: g.Key}) {
			kept = append(kept, both)
		}
	}
	if n.Sorted&sorted == n.Sorted && slices.Equal(kept, n.Gates) {
		return false
	}
	n.Gates, n.Sorted = append([]Gate(nil), kept...), n.Sorted&sorted
	return true
}

// shareGate reports whether the sessions of two notes all hold one key exclusively.
func shareGate(a, b *Note) bool {
	for _, g := range a.Gates {
		if g.Same && slices.ContainsFunc(b.Gates, func(h Gate) bool { return h.Same && h.Key == g.Key }) {
			return true
		}
	}
	return false
}

// gatedByID reports whether a session of asker, and one of holder that has the key which
// it asks for, would both hold the gate that goes with that key.
func gatedByID(asker, holder *Note) bool {
	for _, g := range asker.Gates {
		if g.WithAsked && slices.ContainsFunc(holder.Gates, func(h Gate) bool { return h.WithHeld && alike(g.Key, h.Key) }) {
			return true
		}
	}
	return false
}

// sortingOf returns the ways of sorting that put a before b.
func sortingOf(a, b string) Sorting {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	for same > 0 && isDigit(a[same-1]) {
		same--
	}
	a, b = a[same:], b[same:]
	sorted, falls := risingBytes, a > b
	if falls {
		sorted = fallingBytes
	}
	if m, n := leading(a, isDigit), leading(b, isDigit); m > 0 && n > 0 && m != n {
		falls = m > n
	}
	if falls {
		return sorted | fallingNaturally
	}
	return sorted | risingNaturally
}
