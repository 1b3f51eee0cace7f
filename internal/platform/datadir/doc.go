// Package datadir opens a node's data directory.
//
// The directory is the node: its id is drawn when the directory is first used,
// so a node that lost its files comes back as a new node, and cannot pass for
// the voter whose promises it has forgotten. A node that learns that its files are
// out of date retires: the next [Open] sets them aside and draws a new id.
package datadir
