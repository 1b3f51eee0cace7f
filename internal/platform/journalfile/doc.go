// Package journalfile keeps a journal on disk. It queues the jobs of a journal.Log,
// so that a slow or stalled disk does not hold up whoever makes them.
//
// One goroutine at a time writes, and another syncs. A write therefore never waits for a
// sync, and one sync serves all the writes that were made during the last.
package journalfile
