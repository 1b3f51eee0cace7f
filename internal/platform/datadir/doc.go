// Package datadir opens a node's data directory.
//
// The directory is the node: its id is drawn when the directory is first used,
// so a node that lost its files comes back as a stranger, and cannot pass for
// the voter whose promises it has forgotten.
package datadir
