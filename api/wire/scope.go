package wire

import (
	"slices"
	"strings"
)

//go:generate go tool msgp -io=false -tests=false

// Scope is the part of a cluster that a token may use and see. The zero value is all
// of it. A node sets it from the caller's token.
type Scope struct {
	Owner    string   // the token's name
	Prefixes []string // in order, and none begins with another
}

// NewScope returns the scope of the keys that begin with any of some prefixes. With
// none, that is every key.
func NewScope(owner string, prefixes []string) Scope {
	s := Scope{Owner: owner}
	for _, prefix := range slices.Sorted(slices.Values(prefixes)) {
		if s.IsAll() || !s.HasKey(prefix) {
			s.Prefixes = append(s.Prefixes, prefix)
		}
	}
	return s
}

// IsAll reports whether the scope has every key and session.
func (s Scope) IsAll() bool { return len(s.Prefixes) == 0 }

// HasKey reports whether a key is in the scope.
func (s Scope) HasKey(key string) bool {
	i, found := slices.BinarySearch(s.Prefixes, key)
	return s.IsAll() || found || i > 0 && strings.HasPrefix(key, s.Prefixes[i-1])
}
