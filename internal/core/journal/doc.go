// Package journal keeps copies of the hard state: the sessions and holds of a
// home, as of one view. A node has its own, and one for each home that it backs
// up. A Store is those copies in memory, and is pure; a File makes them outlive
// the process.
//
// The same Record goes to the file and to the backups, and is applied whole or
// not at all, so a copy always shows a state that its home really had.
package journal
