// Package dbtest starts real database servers for tests: PostgreSQL, PgBouncer,
// MySQL and MariaDB. They listen on loopback, have small buffers and never sync.
//
// [Postgres], [MySQL] and [MariaDB] give a test a database of its own, on a server
// that its package's tests share. Each server has the users [Admin], [App] and
// [Watcher], and each database has the table
//
//	accounts (id int PRIMARY KEY, balance int)
//
// with the ids 1 to 100. A package that uses them must stop the servers:
//
//	func TestMain(m *testing.M) {
//		defer dbtest.Stop()
//		m.Run()
//	}
//
// A watcher sees all of a server's databases. So tests that run at the same time
// must share one watcher, or have a server each, from [NewPostgres].
package dbtest
