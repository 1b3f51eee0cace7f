// Package pgwatch reports the lock waits of a PostgreSQL server to lockd, and
// cancels the queries that lockd picks as victims.
//
// It works in a strict cycle: observe, report, read the answer, observe again.
// lockd relies on that order to tell which observations began after a deadlock
// was first suspected, so reports must never be pipelined.
package pgwatch
