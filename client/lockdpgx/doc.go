// Package lockdpgx lets lockd find deadlocks that run through a pgx pool, or through
// the rows that its connections lock. It takes one line:
//
//	config, err := pgxpool.ParseConfig(url)
//	lockdpgx.Attach(config, c)
//	pool, err := pgxpool.NewWithConfig(ctx, config)
//
// A connection then belongs to the work whose context took it: a Do, or a request
// under Client.Handler. A victim's wait for the pool, or its statement, fails with
// client.ErrDeadlock. To see waits for rows, lockd needs `lockd watch-postgres`.
package lockdpgx
