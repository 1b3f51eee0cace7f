// Package protocol is what nodes say to each other over their links.
//
// Every type here can gain a field, and Message a kind, without a new version of
// the protocol: a node skips what it does not know. A new field of a tuple goes at
// its end.
package protocol
