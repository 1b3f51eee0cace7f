// Package planner decides, for the Raft leader, what the next view is and when.
//
// [Plan] is a pure function. It compares the Config with the nodes' statuses, and
// returns one step. A new leader therefore has nothing to recover. [Planner] calls
// it whenever something has changed, and remembers which nodes have been in trouble.
package planner
