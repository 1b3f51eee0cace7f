// Package lockorder finds the deadlocks that could happen, from the order in which
// code takes its keys.
//
// When a session that holds A asks for B and is willing to wait, its home's Notebook
// makes a Note of "A before B". The notes of all homes meet in one Book, as the edges
// of a graph. A cycle in that graph is an inversion. This is the method of Linux's
// lockdep. As in Havelund's GoodLock ("Using Runtime Analysis to Guide Model Checking
// of Java Programs", 2000), a cycle does not count if a gate keeps its sessions apart.
//
// lockdep is told each lock's class. Here Kinds learns them from the keys and their
// sites. The vertices of the graph are kinds. A note on two keys of one kind joins the
// very keys, since code that sorts them is right.
//
// A wrong kind in the graph is a false alarm, so the graph has only kinds that are proven.
// The Book also guesses kinds, much sooner. A guess never makes an inversion. It tells
// which findings are one bug, and how much code follows an order.
//
// The package has no clock, and equal inputs give equal outputs.
package lockorder
