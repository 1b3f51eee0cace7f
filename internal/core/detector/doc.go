// Package detector finds deadlocks and has them broken.
//
// Every member takes part in snapshots, through its [Cuts]. The Raft leader also
// runs a [Detector], which goes through rounds. A round takes a cut, has it analysed
// by package waitgraph, commits its verdicts, sends the members their orders, and
// commits what came of them.
package detector
