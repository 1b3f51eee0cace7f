// Package peer is the cluster port: the one address on which nodes gossip, run
// Raft and exchange lock messages.
//
// Every TCP connection opens with a handshake that agrees on the protocol
// version and says what the connection is for. It checks the secret, the cluster
// and the node that the caller meant to reach, and a [Guard] judges the process at
// the other end. Gossip's datagrams use the same port number.
//
// A [Link] is the FIFO channel between two nodes. The node with the lower id
// dials it, and the other knocks while there is none, so each learns the other's
// address first hand and sees at once when its process is gone. A link never
// resends: once broken it is over, and the [Handler] hears so before it hears of
// the next one.
package peer
