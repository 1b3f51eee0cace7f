// Package alert tells receivers outside the cluster of deadlocks, suspected
// deadlocks and stuck holders: Standard Webhooks, Slack-compatible chats and Alertmanager.
//
// Alerts are read from the history, which Raft replicates with a cursor for
// each receiver. Only the detector delivers, with one sender per receiver that
// reads on from the cursor, and moves it past what was accepted. A crash
// between the two repeats an alert and never loses one. Nothing here runs on the
// path of a grant or an abort.
//
// A sender owns the network and the pace. What it sends comes from a queue:
// an eventQueue gives a message for each event, and a digestQueue folds events
// by pattern for the formats that people read. A stuckQueue adds to that what a
// stuckWatch sees, so that an alert in Alertmanager lasts as long as its cause.
//
// A receiver's URL is often its only credential. It is used to send and nowhere
// else: logs, metrics, errors and the history know a receiver by a hash.
package alert
