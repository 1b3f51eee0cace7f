package lockorder

import "github.com/lockd/lockd/api/wire"

//go:generate go tool msgp -io=false -tests=false -unexported
//msgp:vartuple Lock Note Gate

// Lock is a key as a session holds it or asks for it.
type Lock struct {
	Key  string
	Mode wire.Mode
	Site string
}

// Note tells that sessions have held one key and asked for another, at two sites. Unless
// the keys are of one kind, they are only an example of their kinds.
type Note struct {
	Held, Asked   Lock
	Name, Program string // of the first such session

	// Gates and Sorted are what was true every time. Gates is never changed in place.
	Gates  []Gate
	Sorted Sorting

	Count       uint64
	First, Last wire.Instant
}

// Gate is a key that sessions held exclusively while they asked. It keeps out any other
// session that must hold it too.
type Gate struct {
	Key  string
	Same bool // it was this very key each time
	// WithHeld and WithAsked tell that it was one like it, whose id was also in that key
	// of the note, as "order/7" is in "order/7/items".
	WithHeld, WithAsked bool
}

// Sorting is a set of the ways of sorting that put one key before another.
type Sorting uint8

// The ways of sorting. A natural order compares numbers by their value.
const (
	risingBytes Sorting = 1 << iota
	fallingBytes
	risingNaturally
	fallingNaturally
	anySorting Sorting = 1<<iota - 1
)

// Batch is what a Notebook sends the Book. Its counts are those since the batch before.
type Batch struct {
	Mark    Mark
	Time    wire.Instant
	Notes   []Note
	Dismiss []uint64 // inversions, once the notes are in
}

// Mark names a batch. Each notebook numbers its own from 1.
type Mark struct {
	Notebook uint64
	Batch    uint64
}

// template is a kind that was learned.
type template struct {
	Kind   string
	Open   bool // its last star stands for any number of parts
	Shared bool // it holds at every site, and not only at Site
	Site   string
}

// finding is an inversion as the Book keeps it.
type finding struct {
	ID    uint64
	Time  wire.Instant
	Cycle []Note // ending with the one that departed when it was found
	// Muted is set once it is dismissed. Notes from the same code are part of no cycle.
	Muted []Note
}

// bookImage is a Book as it is stored.
type bookImage struct {
	Kinds    kindsImage
	Guesses  kindsImage
	Notes    []Note
	Findings []finding
	Marks    []Mark
	LastID   uint64
}

type kindsImage struct {
	Templates  []template
	Groups     []groupImage
	GroupBytes int
}

type groupImage struct {
	ID      uint64
	Members []string
}
