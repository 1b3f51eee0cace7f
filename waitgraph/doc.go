// Package waitgraph finds the deadlocks in a consistent cut, and plans how to
// break them.
//
// The nodes' reports are joined into a scene: parties, what they hold and what
// they ask for. The scene becomes a net, in which every way of waiting has one
// form: a need for the load on a gate to fall. One algorithm then serves locks,
// pools, queues and waits outside lockd. It is Holt's reduction ("Some Deadlock
// Properties of Computer Systems", 1972): take out whoever could finish, return
// what they hold, and repeat. Those who remain are stuck, and their strongly
// connected components (Tarjan, 1972) are the knots.
//
// A knot of holds costs victims. A knot that needs a queue's order is dissolved
// by moving one request to the front. A knot with an outside wait must first be
// confirmed, because a source's report is no part of the cut.
//
// The package has no clock and does not recurse, and equal inputs give equal
// outputs. docs/deadlocks.md argues that no deadlock is missed or made up.
package waitgraph
