// Package lockdsql lets lockd find deadlocks that run through a database/sql pool, or
// through the rows that its connections lock. It takes one line, in place of sql.Open:
//
//	db, err := lockdsql.Open("pgx", url, c)
//
// A connection then belongs to the work whose context took it: a Do, or a request
// under Client.Handler. A victim's wait for the pool, or its statement, fails with
// client.ErrDeadlock. That holds for any driver. Waits for rows are seen in PostgreSQL,
// MySQL and MariaDB, given `lockd watch-postgres` or `lockd watch-mysql`.
package lockdsql
