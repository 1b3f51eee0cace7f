package server

import (
	"errors"
	"slices"
	"sync"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/lockorder"
	"github.com/lockd/lockd/waitgraph"
)

// orderBook is the part of Raft's state machine that learns from the code's habits: the
// notes on lock order, and the patterns of deadlocks. It is safe for concurrent use.
type orderBook struct {
	mu       sync.Mutex
	book     *lockorder.Book
	patterns *waitgraph.Patterns
	changed  chan struct{} // closed, and replaced, when the book has a new batch
}

func newOrderBook() *orderBook {
	book := lockorder.NewBook()
	return &orderBook{book: book, patterns: waitgraph.NewPatterns(book), changed: make(chan struct{})}
}

func (b *orderBook) record(batch *lockorder.Batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.book.Record(batch)
	b.wakeReaders()
}

func (b *orderBook) wakeReaders() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// explain replaces what the detector said of some verdicts, knowing only their own cut.
func (b *orderBook) explain(verdicts []waitgraph.Verdict) []waitgraph.PatternMerge {
	incidents := make([]*wire.Incident, len(verdicts))
	for i := range verdicts {
		incidents[i] = &verdicts[i].Incident
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.patterns.Explain(incidents...)
}

// has reports whether the book has all of marks, and returns what tells when that may change.
func (b *orderBook) has(marks []lockorder.Mark) (bool, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !slices.ContainsFunc(marks, func(m lockorder.Mark) bool { return !b.book.Has(m) }), b.changed
}

func (b *orderBook) inversions() []wire.Inversion {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.book.Inversions()
}

func (b *orderBook) open() []uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.book.Open()
}

// firstAfter returns the announcement of the first open inversion after one, or nil.
func (b *orderBook) firstAfter(announced uint64) *ledger.Announce {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range b.book.Open() {
		if id > announced {
			return &ledger.Announce{Number: id, Inversion: b.book.Inversion(id)}
		}
	}
	return nil
}

func (b *orderBook) save(to *image) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var errBook, errPatterns error
	to.Book, errBook = b.book.MarshalBinary()
	to.Patterns, errPatterns = b.patterns.MarshalBinary()
	return errors.Join(errBook, errPatterns)
}

func (b *orderBook) load(from *image) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.wakeReaders()
	b.book = lockorder.NewBook()
	b.patterns = waitgraph.NewPatterns(b.book)
	if len(from.Book) == 0 { // format 1 has none
		return nil
	}
	return errors.Join(b.book.UnmarshalBinary(from.Book), b.patterns.UnmarshalBinary(from.Patterns))
}
