// Package journal keeps copies of the state that cannot be rebuilt: the sessions
// and holds of one home, in one view. A node has its own copy, and one for each
// home that it backs up.
//
// A [Store] is those copies in memory. Each step of a copy is a [Record]. The same
// record goes to the file and to the backups, and is applied whole or not at all,
// so a copy always shows a state that its home really had.
//
// A [Log] turns records into the bytes of the file, and [Read] turns those back
// into a store. The package does no I/O: package journalfile writes the bytes.
package journal
