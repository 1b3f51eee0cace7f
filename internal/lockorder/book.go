package lockorder

import (
	"cmp"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	// noteLifetime is how long a note outlasts the last run of its code.
	noteLifetime = wire.Duration(30 * 24 * time.Hour)
	// maxMarks is how many notebooks the Book can tell a repeated batch of.
	maxMarks = 256
)

// Book has the notes of all nodes, and the inversions among them. It is not safe for
// concurrent use, even by readers.
//
// Every node keeps a Book, and gives it the same calls. So that a node which starts from a
// stored one goes on like the others, graph and index depend only on what is stored.
type Book struct {
	kinds    Kinds // proven
	guesses  Kinds
	notes    []*entry // oldest first
	findings findings
	marks    []Mark // the latest of each notebook, least recent first

	graph   graph
	indexed uint64 // the version that the graph was made with
	// lastEntry spares work, since pairs of one kind come in long runs from the same sites.
	lastEntry entry
}

// NewBook returns an empty Book.
func NewBook() *Book { return &Book{kinds: Kinds{strict: true}} }

// Guesses returns the kinds that keys seem to be of, to be read.
func (b *Book) Guesses() *Kinds { return &b.guesses }

func (b *Book) version() uint64 { return b.kinds.version + b.guesses.version }

// Has reports whether the Book has a notebook's batches up to mark.
func (b *Book) Has(mark Mark) bool {
	return mark.Batch == 0 || slices.ContainsFunc(b.marks, func(m Mark) bool { return m.Notebook == mark.Notebook && m.Batch >= mark.Batch })
}

// Record takes a batch, unless it has had it.
func (b *Book) Record(batch *Batch) {
	if b.Has(batch.Mark) {
		return
	}
	b.marks = slices.DeleteFunc(b.marks, func(m Mark) bool { return m.Notebook == batch.Mark.Notebook })
	b.marks = append(b.marks[max(0, len(b.marks)+1-maxMarks):], batch.Mark)

	news := b.learn(batch.Notes, true)
	for _, note := range batch.Notes {
		e := b.newEntry(note)
		kept, changed := b.graph.add(e)
		if kept == e {
			b.notes = append(b.notes, e)
		}
		if changed {
			news = append(news, kept)
		}
	}
	b.search(news, batch.Time)
	for _, id := range batch.Dismiss {
		b.dismiss(id, batch.Time)
	}
	b.trim(batch.Time)
}

// Learn learns kinds from the orders of deadlocks, without noting them.
func (b *Book) Learn(orders []Note, now wire.Instant) { b.search(b.learn(orders, false), now) }

// learn returns the notes that may close a new cycle because of what it has learned.
func (b *Book) learn(orders []Note, harmless bool) (news []*entry) {
	seen := map[[2]Lock]bool{}
	for _, o := range orders {
		masked := [2]Lock{{Key: Mask(o.Held.Key), Site: o.Held.Site}, {Key: Mask(o.Asked.Key), Site: o.Asked.Site}}
		if !seen[masked] {
			seen[masked] = true
			b.kinds.Learn(o.Held, o.Asked)
			b.guesses.learnPair(o.Held, o.Asked, harmless)
		}
	}
	if b.indexed == b.version() {
		return nil
	}
	return b.reindex()
}

func (b *Book) newEntry(note Note) *entry {
	if last := &b.lastEntry; note.Held.Site == last.Held.Site && note.Asked.Site == last.Asked.Site {
		note.Held.Site, note.Asked.Site = last.Held.Site, last.Asked.Site // so that they share the memory
	} else {
		*last = entry{Note: note, code: CodeOf(note.Held.Site, note.Asked.Site)}
	}
	e := &entry{Note: note, code: b.lastEntry.code}
	e.classify(&b.kinds, &b.guesses)
	return e
}

// reindex makes the graph afresh, and returns the notes that have changed.
func (b *Book) reindex() (news []*entry) {
	all := b.notes
	b.notes, b.graph, b.indexed = nil, graph{}, b.version()
	for _, e := range all {
		moved := e.classify(&b.kinds, &b.guesses)
		kept, changed := b.graph.add(e)
		if kept == e {
			b.notes, changed = append(b.notes, e), moved
		}
		if changed {
			news = append(news, kept)
		}
	}
	b.findings.reindex(b.newEntry)
	return news
}

// trim drops the notes that are too old or too many. Pairs go before others,
// and then those that were seen least recently.
func (b *Book) trim(now wire.Instant) {
	expired := func(e *entry) bool { return now.Sub(e.Last) > noteLifetime }
	overfull := len(b.notes) > maxNotes || b.graph.bytes > maxNoteBytes
	if !overfull && !b.graph.crowded && !slices.ContainsFunc(b.notes, expired) {
		return
	}
	room, bytes := maxNotes, maxNoteBytes
	if overfull {
		room, bytes = room*3/4, bytes*3/4
	}
	byWorth := slices.Clone(b.notes)
	slices.Reverse(byWorth)
	slices.SortStableFunc(byWorth, func(x, y *entry) int { return cmp.Compare(y.Last, x.Last) })
	kept, variants := map[*entry]bool{}, map[*edge]int{}
	keep := func(wanted func(*entry) bool, spare int) {
		for _, e := range byWorth {
			if wanted(e) && !kept[e] && !expired(e) && variants[e.edge] < maxVariants && room > spare && bytes > 0 {
				kept[e] = true
				variants[e.edge]++
				room, bytes = room-1, bytes-e.Msgsize()
			}
		}
	}
	keep(func(e *entry) bool { return !e.isPair() }, maxPairs)
	keep(func(*entry) bool { return true }, 0)
	b.notes = slices.DeleteFunc(b.notes, func(e *entry) bool { return !kept[e] })
	b.reindex()
}

// MarshalBinary encodes the Book. Equal books give equal bytes.
func (b *Book) MarshalBinary() ([]byte, error) {
	image := bookImage{Kinds: b.kinds.image(), Guesses: b.guesses.image(), Marks: b.marks, LastID: b.findings.lastID}
	for _, e := range b.notes {
		image.Notes = append(image.Notes, e.Note)
	}
	for _, f := range b.findings.all {
		image.Findings = append(image.Findings, f.finding)
	}
	return image.MarshalMsg(nil)
}

// UnmarshalBinary replaces the Book with an encoded one.
func (b *Book) UnmarshalBinary(data []byte) error {
	var image bookImage
	if _, err := image.UnmarshalMsg(data); err != nil {
		return err
	}
	*b = *NewBook()
	b.marks, b.findings.lastID = image.Marks, image.LastID
	b.kinds.restore(image.Kinds)
	b.guesses.restore(image.Guesses)
	for _, note := range image.Notes {
		b.notes = append(b.notes, b.newEntry(note))
	}
	for _, f := range image.Findings {
		b.findings.all = append(b.findings.all, &indexedFinding{finding: f})
	}
	b.reindex()
	return nil
}
