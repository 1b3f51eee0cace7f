// Package scope makes what a token with prefixes is shown. It is part of the server.
//
// No text is ever searched for keys. Each function builds a new value from the fields that
// it names, so a field that is added later stays hidden until it is listed here. Prose can
// quote anything that it tells of, so it is passed on only if all of that may be seen.
// Otherwise it is written afresh, from what is left.
//
// A token sees its own name's sessions, its keys, and whoever holds or waits for one of
// those. Under a wire.Scope that has everything, each function returns what it was given.
package scope
