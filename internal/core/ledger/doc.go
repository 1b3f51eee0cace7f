// Package ledger is the state that Raft replicates: which view is active, the
// ceiling on fences, and the detector's open verdicts. It is pure. A State is
// never changed in place, so its parts can be shared and sent as they are.
package ledger
