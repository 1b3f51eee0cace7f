// Package workload holds the loads that measure a lock service. They are
// written against [Locker], so `lockd bench` and the comparison with other
// systems run the same code.
//
// A fast lock that does not exclude is worth nothing, so every run first shows
// that a held key blocks a second client, and every workload whose clients
// share keys checks each grant against the holders that it knows of.
package workload
