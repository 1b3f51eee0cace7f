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
//   - Growth. The leader adds each newcomer without a vote, and gives it one
//     when it has caught up. Only an operator removes a voter.
//   - Quick succession. When the leader's process is seen to be gone, a
//     survivor campaigns without waiting for a timeout.
//
// None of these bears on Raft's safety: a wrong guess costs an election.
package election
