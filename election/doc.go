// Package election finds a cluster's nodes, elects the one that is the deadlock
// detector, and replicates the little state that all must agree on.
//
// Nodes find each other by gossip (SWIM: Das, Gupta and Motivala, 2002, through
// memberlist). Raft (Ongaro and Ousterhout, 2014) elects the leader and feeds a
// [Machine] on every node. Both share one port with the links that carry lock
// messages, and both know a node by its id alone, so any address may change.
//
// The package adds to Raft what a service needs around it:
//
//   - Founding. One node founds the cluster, once enough others are bound to
//     it. A node that has met a cluster never founds another.
//   - Admission. The leader adds each newcomer without a vote, and gives it one
//     when it has caught up. A voter is removed by an operator, or when it comes
//     back empty under its name.
//   - A guard on the data directory. Raft is safe only if no node forgets, and
//     none runs twice. So nodes remember how far the others have come, and turn
//     away one that was rolled back or copied.
//   - Recovery. When a majority is gone, one survivor becomes a new cluster.
//   - Quick succession. When the leader's process is seen to be gone, a
//     survivor campaigns without waiting for a timeout.
//   - Withdrawal. A node that is hung, or whose disk is full or stalled, sends
//     none of Raft's messages, so that the others elect a leader without it.
//   - Timeouts that follow the measured writes and round trips.
//   - A log that is bounded in bytes.
//
// The package is part of the server. It is not meant for importing, and may
// change in any release.
package election
