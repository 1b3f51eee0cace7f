package lockorder

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

// maxNamed keeps a text short, however long its cycle.
const maxNamed = 4

// support is how well an order is established.
type support struct {
	places      int
	trend       int // above 0 if most keys of its kind are taken in its direction
	count       uint64
	first, last wire.Instant
}

// supportOf counts e itself if the Book has no note on its order. Code that was dismissed
// may have been mended, and is no example to follow.
func (b *Book) supportOf(e *entry) support {
	notes := slices.DeleteFunc(slices.Clone(b.graph.notesLike(e)), func(n *entry) bool { return b.excusedBeside(n, e) })
	s := support{places: max(len(distinctCode(notes)), 1), first: never}
	for _, n := range notes {
		s.count, s.first, s.last = s.count+n.Count, min(s.first, n.First), max(s.last, n.Last)
	}
	s.count = max(s.count, e.Count, 1)
	if e.seemsOneKind() {
		s.trend, s.first = e.direction()*cmp.Compare(b.graph.rising[e.guess.to], 0), 0
	}
	return s
}

// excusedBeside reports whether a note is excused, and from other code than e.
func (b *Book) excusedBeside(n, e *entry) bool {
	return n.habit() != e.habit() && b.findings.excuses(n)
}

// distinctCode keeps the first note from each part of the code.
func distinctCode(notes []*entry) (distinct []*entry) {
	for _, e := range notes {
		if !slices.ContainsFunc(distinct, e.sameCode) {
			distinct = append(distinct, e)
		}
	}
	return distinct
}

// compareCounts ignores a factor of two, which the reruns of victims can make by themselves.
func compareCounts(a, b uint64) int {
	if max(a, b) <= 2*min(a, b) {
		return 0
	}
	return cmp.Compare(a, b)
}

// blame turns a cycle so that it ends with the order that is least established.
func (b *Book) blame(cycle []*entry) []*entry {
	weakest, least := 0, b.supportOf(cycle[0])
	for i, e := range cycle {
		s := b.supportOf(e)
		strength := cmp.Or(
			cmp.Compare(s.places, least.places), cmp.Compare(s.trend, least.trend), compareCounts(s.count, least.count),
			cmp.Compare(least.first, s.first), cmp.Compare(e.direction(), cycle[weakest].direction()),
		)
		if strength < 0 {
			weakest, least = i, s
		}
	}
	return slices.Concat(cycle[weakest+1:], cycle[:weakest+1])
}

// The remedies for a cycle among kinds, and within one.
const (
	OrderKinds = "Take them in one order, or in one request."
	SortKeys   = "Sort the keys and take them in that order, or take them in one request."
)

func (b *Book) cure(cycle []*entry) string {
	if withinOneKind(cycle) {
		return SortKeys + " " + b.advice(cycle)
	}
	return OrderKinds + " " + b.advice(cycle)
}

// Advice names the order to adopt, and the line that departs from it, for the orders of
// a deadlock's holders.
func (b *Book) Advice(orders []Note) string {
	var cycle []*entry
	for _, note := range orders {
		cycle = append(cycle, b.newEntry(note))
	}
	if !withinOneKind(cycle) {
		cycle = slices.DeleteFunc(cycle, (*entry).seemsOneKind)
	}
	return b.advice(b.blame(cycle))
}

// advice is for a cycle that ends with the order that departs.
func (b *Book) advice(cycle []*entry) string {
	followed, departs := cycle[:len(cycle)-1], cycle[len(cycle)-1]
	o := departs.order()
	names := []string{printable.Quote(o.to)}
	for i := 1; i < len(followed) && len(followed) < maxNamed; i++ {
		names = append(names, printable.Quote(followed[i].order().from))
	}
	text := "The order to adopt is " + strings.Join(append(names, printable.Quote(o.from)), " before ")
	if len(followed) == 1 {
		switch usual, rare := b.supportOf(followed[0]), b.supportOf(departs); {
		case usual.places > rare.places:
			text += ", which " + strconv.Itoa(usual.places) + " places in the code follow"
		case compareCounts(usual.count, rare.count) > 0:
			text += ", which is the usual one"
		}
	}
	culprit := "the code that"
	if actor := departs.actor(); actor != "" {
		culprit = actor + ", which"
	}
	return text + ". Change " + culprit + " takes " + printable.Quote(o.to) + " while it holds " + printable.Quote(o.from) + "."
}

// actor names the code of a note, or else its session, or is empty.
func (e *entry) actor() string {
	switch {
	case e.code.Line != "":
		return printable.QuoteWhole(e.code.Line)
	case e.Name != "":
		return printable.Quote(e.Name)
	}
	return ""
}

func summary(cycle []*entry) string {
	var clauses []string
	for i, e := range cycle {
		if i >= maxNamed-1 && i < len(cycle)-1 {
			continue
		}
		o, actor := e.order(), cmp.Or(e.actor(), "a session")
		if e.Program != "" {
			actor += " in " + printable.Quote(e.Program)
		}
		clauses = append(clauses, actor+" takes "+printable.Quote(o.from)+" then "+printable.Quote(o.to))
	}
	if len(cycle) > maxNamed {
		clauses[maxNamed-1] = "and so on, until " + clauses[maxNamed-1]
	}
	return "These could deadlock: " + strings.Join(clauses, "; ") + "."
}
