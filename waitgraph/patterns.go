package waitgraph

import (
	"cmp"
	"math"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lockorder"
)

// Limits of Patterns. The pattern seen least recently goes first.
const (
	maxExamples     = 1000
	maxExampleBytes = 4 << 20
	maxExampleMoves = 64 // and no more of one cycle are learned from
	// namesToVary is how many names must differ in a word before it is taken to vary.
	namesToVary = 4
)

// Patterns gives incidents their pattern, cause and cure. It goes by the kinds of key
// that a lockorder.Book has learned, so two patterns can turn out to be one.
//
// Equal calls give equal results, also after it has been stored.
type Patterns struct {
	book  *lockorder.Book
	names lockorder.Kinds // of sessions and calls

	known   []*knownPattern // least recently seen first
	bytes   int
	version [2]uint64 // of the two Kinds, when the patterns' shapes were worked out
}

type knownPattern struct {
	example
	shape shape
	hash  string // of shape; it was the pattern's id at first
}

// PatternMerge tells that the pattern From is part of the pattern Into.
type PatternMerge struct{ From, Into string }

// NewPatterns returns Patterns that know of none, and that teach book the keys of incidents.
func NewPatterns(book *lockorder.Book) *Patterns {
	return &Patterns{book: book, names: lockorder.Kinds{Wary: namesToVary}}
}

// Explain sets the pattern, cause and cure of some incidents, and returns the earlier
// patterns that have merged.
func (p *Patterns) Explain(incidents ...*wire.Incident) (merges []PatternMerge) {
	all := make([][]move, len(incidents))
	var orders []lockorder.Note
	var now wire.Instant
	for i, incident := range incidents {
		all[i], now = movesOf(incident), incident.Time
		orders = p.learn(orders, all[i][:min(len(all[i]), maxExampleMoves)])
	}
	p.book.Learn(orders, now)
	if version := [2]uint64{p.book.Guesses().Version(), p.names.Version()}; version != p.version {
		p.version, merges = version, p.reshape()
	}
	for i, incident := range incidents {
		if len(all[i]) > 0 {
			s, pattern := p.place(all[i])
			incident.Pattern, incident.Cause, incident.Cure = pattern, s.cause(), s.cure()+p.pointOut(s, all[i])
		}
	}
	return merges
}

// learn learns the names in some moves, and appends their orders.
func (p *Patterns) learn(orders []lockorder.Note, moves []move) []lockorder.Note {
	for _, m := range moves {
		p.names.Learn(lockorder.Lock{Key: lockorder.MaskName(m.Name)}, lockorder.Lock{})
		p.names.Learn(lockorder.Lock{Key: m.What}, lockorder.Lock{})
		order := m.order()
		if !m.HoldsKey {
			order.Held = lockorder.Lock{}
		}
		if !m.isKey() {
			order.Asked = lockorder.Lock{}
		}
		orders = append(orders, order)
	}
	return orders
}

// shapeOf returns the shape of some moves. Each key is of the kind that it would be if
// the code of like, which may be nil, had asked for it.
func (p *Patterns) shapeOf(moves []move, like shape) shape {
	steps := make([]shapeStep, len(moves))
	for i, m := range moves {
		s := shapeStep{move: m, name: p.names.Of("", lockorder.MaskName(m.Name)), what: p.names.Of("", m.What), code: m.codeOf()}
		site := m.Site
		if j := slices.IndexFunc(like, s.samePlace); j >= 0 {
			site = like[j].Site
		}
		if m.isKey() {
			s.key = p.book.Guesses().Beside(lockorder.Lock{Key: m.Key, Site: site}, m.order().Held)
		} else {
			s.key = lockorder.Mask(m.Key)
		}
		steps[i] = s
	}
	return shapeOf(steps)
}

func (s shapeStep) samePlace(other shapeStep) bool {
	return s.code.Place != "" && s.code.Place == other.code.Place
}

// reshape works out every pattern's shape again. Of those that are alike, the one with the
// most incidents keeps its id.
func (p *Patterns) reshape() (merges []PatternMerge) {
	largest := map[string]*knownPattern{}
	for _, k := range p.known {
		k.shape = p.shapeOf(k.Moves, nil)
		k.hash = k.shape.pattern()
		if rival := largest[k.hash]; rival == nil || k.Count > rival.Count {
			largest[k.hash] = k
		}
	}
	for i, k := range slices.Backward(p.known) {
		if into := largest[k.hash]; into != k {
			into.Count += k.Count
			merges = append(merges, PatternMerge{k.Pattern, into.Pattern})
			p.forget(i)
		}
	}
	return merges
}

func (p *Patterns) forget(i int) {
	p.bytes -= p.known[i].Msgsize()
	p.known = slices.Delete(p.known, i, i+1)
}

// place finds or makes the pattern of some moves.
func (p *Patterns) place(moves []move) (s shape, pattern string) {
	s = p.shapeOf(moves, nil)
	hash := s.pattern()
	i := slices.IndexFunc(p.known, func(k *knownPattern) bool { return k.hash == hash })
	if i < 0 && len(s) <= maxExampleMoves {
		i, s = p.findShifted(s)
	}
	k := &knownPattern{example{Pattern: hash}, s, hash}
	switch {
	case i >= 0:
		k = p.known[i]
		p.forget(i)
	case len(s) > maxExampleMoves:
		return s, hash
	default:
		k.Moves = s.moves()
	}
	k.Count++
	p.known, p.bytes = append(p.known, k), p.bytes+k.Msgsize()
	for len(p.known) > maxExamples || p.bytes > maxExampleBytes {
		p.forget(0)
	}
	return s, k.Pattern
}

// findShifted looks for a pattern of the same code at other lines. What was learned of
// the keys at those is not known of the new ones yet. It returns -1 and s if there is none.
func (p *Patterns) findShifted(s shape) (int, shape) {
	const maxTries = 8
	tries := 0
	for i, k := range slices.Backward(p.known) {
		if tries == maxTries || !s.all(func(step shapeStep) bool { return slices.ContainsFunc(k.shape, step.samePlace) }) {
			continue
		}
		tries++
		if shifted := p.shapeOf(s.moves(), k.shape); shifted.pattern() == k.hash {
			return i, shifted
		}
	}
	return -1, s
}

func (s shape) moves() (moves []move) {
	for _, step := range s {
		moves = append(moves, step.move)
	}
	return moves
}

// pointOut returns the sentences, after a blank, that make a cure specific.
func (p *Patterns) pointOut(s shape, moves []move) string {
	if s[0].Final || !s.all(shapeStep.isOrder) {
		return s.lineToChange()
	}
	if !s.all(s[0].sameThing) {
		moves = s.moves()
	}
	var orders []lockorder.Note
	for _, m := range moves[:min(len(moves), maxExampleMoves)] {
		m.Site = cmp.Or(m.CallSite, m.Site)
		orders = append(orders, m.order())
	}
	return " " + p.book.Advice(orders)
}

// MarshalBinary encodes what p has learned, apart from its book.
func (p *Patterns) MarshalBinary() ([]byte, error) {
	names, err := p.names.MarshalBinary()
	if err != nil {
		return nil, err
	}
	image := patternsImage{Names: names}
	for _, k := range p.known {
		image.Examples = append(image.Examples, k.example)
	}
	return image.MarshalMsg(nil)
}

// UnmarshalBinary replaces what p has learned.
func (p *Patterns) UnmarshalBinary(data []byte) error {
	var image patternsImage
	if _, err := image.UnmarshalMsg(data); err != nil {
		return err
	}
	*p = *NewPatterns(p.book)
	p.version[0] = math.MaxUint64 // so that the next Explain works out the shapes
	for _, e := range image.Examples {
		p.known, p.bytes = append(p.known, &knownPattern{example: e}), p.bytes+e.Msgsize()
	}
	return p.names.UnmarshalBinary(image.Names)
}
