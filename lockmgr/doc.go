// Package lockmgr is one node's share of the lock service: its sessions, their
// leases and holds, and its side of the protocol that grants them. It is a pure
// state machine: calls, messages and the time go in, and Effects come out.
//
// It is not meant for importing: it serves lockd's own server, and any release
// may change it. Programs use package client.
//
// # The protocol
//
// The protocol is Ricart and Agrawala's ("An optimal algorithm for mutual
// exclusion in computer networks", 1981). A request takes a ticket and goes to
// every peer. A peer replies unless one of its own holds, or one of its own
// requests with an earlier ticket, conflicts; then it defers the reply. With
// every reply, the request is granted. We depart from the paper in six ways:
//
//   - A request names many keys, each shared, exclusive or a permit of a pool.
//     One ticket orders it on all of them, so it is granted whole.
//   - The node keeps a token for a key that it was granted, and grants it again
//     with no round until a peer asks for it (Roucairol and Carvalho, 1983).
//     Its own sessions can queue for that key unknown to the peers.
//   - One node asks in advance for tokens on whole buckets of keys. See bucket.go.
//   - A reply to a permit request says how many permits the peer holds, and is
//     sent again when that falls (after Raynal, 1991). Permit requests wait for
//     each other in ticket order, so the number cannot rise behind a reply.
//   - A request can have an earlier ticket than its time: an upgrade, a move by
//     the detector, or a long poll that comes back. See voidReplies.
//   - A released hold leaves a ghost, which defers peers until the journal
//     behind the release is safe.
//
// # Families
//
// A child session lives at its parent's home, so peers know nothing of families.
//
//   - An ancestor's hold does not block a child. If it covers the child's claim, the
//     claim borrows: it goes to no peer and stands in no queue. See borrow.go.
//   - What is borrowed is a hold like any other, and outlasts the ancestor's. So
//     one key can have holders in modes that conflict.
//   - A session shares permits with its own children only. See permits.go.
//   - Fences are raised so that none that is lent can fall. See fence.go.
//
// A session can also declare that it waits for others. That changes no grant, and
// only adds to the Report. See await.go.
//
// # At least, and at most
//
// A key that is given up too early passes to a session that only lingers; see linger.go.
// A session can also be given an end that no renewal moves; see atmost.go.
//
// # The parts
//
// Each part calls only those below it.
//
//	Manager   takes each input, and then wakes the requests that it has unblocked
//	calls     finds a call's session, checks it, and releases, aborts or closes
//	acquirer  takes an acquire from its call to its answer
//	awaits    keeps the declared waits, and has their clients confirm them
//	protocol  asks the peers, answers their requests, and keeps tokens
//	sessions  keeps the sessions and their leases, and journals every change
//	accounts  count what each token's name has, for its share and its metrics
//	families  links children to their parents
//	table     knows each key's holds, ghosts and queue, and so what blocks a request
//	texts     keeps each site and process once
//
// To follow an acquire, read calls.handle and then acquire.go from the top.
package lockmgr
