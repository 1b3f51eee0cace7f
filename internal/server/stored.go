package server

import (
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/lockorder"
)

//go:generate go tool msgp -io=false -tests=false -unexported

// storedFormat is the version of what Raft stores for lockd. Each earlier one only
// lacks fields, and is read as it is.
const storedFormat = 2

// entry is one entry of the Raft log: a command for the ledger, or, if Receiver
// is set, how far that receiver's alerts have been delivered. Notes on lock order
// may come with a command, or alone.
type entry struct {
	Format    int
	Command   ledger.Command
	Receiver  string           `msg:",omitempty"`
	Delivered uint64           `msg:",omitempty"`
	Notes     *lockorder.Batch `msg:",omitempty"`
}

// image is a Raft snapshot.
type image struct {
	Format  int
	State   ledger.State
	History []byte
	// Book and Patterns are the orderBook.
	Book, Patterns []byte
}
