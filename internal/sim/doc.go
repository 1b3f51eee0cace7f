// Package sim runs whole lockd clusters in virtual time, from a seed. Each node
// is the production core.Node; the network, the disks, Raft, the clients and the
// systems outside lockd are models. Package check judges every run.
//
// The machinery is in cluster.go, process.go, link.go and raft.go, and what can
// go wrong with it in faults.go. A client is call.go and session.go, with what it
// knows in belief.go. The files named watch*.go gather the truth for the
// checkers. seed.go draws one run, whose clients are in worker.go and whose
// troubles are in nemesis.go, and drain.go ends it.
//
// docs/testing.md says how to run it.
package sim
