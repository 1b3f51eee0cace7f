// Package rawio reads and writes sockets without telling Go's scheduler.
//
// An ordinary system call wakes the runtime's monitor thread, in case the call
// blocks, and the monitor then polls every 20 µs. A process that sleeps between
// thousands of small batches a second spends more on that than on the calls.
// Sockets never block, so they lose nothing by going without.
//
// Only Linux has a stable way to do this. Elsewhere, and under the race detector,
// which learns of ordering from the ordinary calls, those are used.
package rawio
