// Package journalfile keeps a journal on disk. It does the jobs of a journal.Log
// on goroutines of its own, so that a slow or stalled disk holds up nobody else.
//
// One goroutine writes and another syncs. A write therefore never waits for a
// sync, and one sync serves all the writes that were made during the last.
package journalfile
