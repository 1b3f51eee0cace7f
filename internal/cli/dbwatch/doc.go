// Package dbwatch reports the lock waits of PostgreSQL, MySQL and MariaDB servers
// to lockd, and cancels the queries that lockd picks as victims.
//
// Each kind of server is a database, which turns its own tables into an
// observation. All the rest is shared: which tags to believe (identity.go), which
// waits to report (blockers.go, report.go), and the loop (watch.go).
//
// The loop is strict: look, report, read the answer, look again. A report names the
// last answer before its look, which is how lockd tells that a look began after a
// deadlock was first suspected. So a look must never use what was read earlier.
package dbwatch
