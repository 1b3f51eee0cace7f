package waitgraph

import "github.com/lockd/lockd/api/wire"

//go:generate go tool msgp -io=false -tests=false -unexported

// example is an incident of a pattern, without its repeats.
type example struct {
	Pattern string
	Count   uint64 // of the pattern's incidents
	Moves   []move
}

// move is what one holder of a cycle does. It leaves out how deep its links go, and who
// is on the way.
type move struct {
	Name                    string
	HeldKey, HeldSite       string
	HoldsKey                bool // what it holds is a key of lockd's
	Key, Mode, Site, Source string
	// These are of its first declared wait. Without one, Via tells if it has a helper ask.
	Via            wire.Via
	What, CallSite string

	InStatement bool // it waits in a statement that an adapter has declared
	Upgrade     bool // it asks for more of the very key that it holds
	Final       bool
}

// patternsImage is Patterns as it is stored.
type patternsImage struct {
	Names    []byte
	Examples []example
}
