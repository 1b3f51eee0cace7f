package main

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lockd/lockd/internal/cli/workload"
	"github.com/lockd/lockd/internal/testrig/proctest"
)

const deadlockDetected = "40P01"

type postgresSetup struct {
	deadlockTimeout string
}

func (p postgresSetup) start(ctx context.Context, s *site, o *options) error {
	program, err := find(o.postgres, "postgres", "/usr/lib/postgresql/*/bin/postgres")
	if err != nil {
		return err
	}
	s.version = versionOf(program, "--version")
	ports := freePorts(1)
	initdb := exec.CommandContext(ctx, filepath.Join(filepath.Dir(program), "initdb"), "-D", "data", "-U", "bench", "-A", "trust", "--no-sync")
	server := exec.Command(program, "-D", "data", "-h", "127.0.0.1", "-p", ports[0], "-k", "",
		"-c", "max_connections=200", "-c", "deadlock_timeout="+p.deadlockTimeout)
	if err := proctest.DropRoot(s.dir, initdb, server); err != nil {
		return err
	}
	initdb.Dir = s.dir
	if out, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	if err := s.spawn(server, os.Interrupt); err != nil { // which ends its children too
		return err
	}
	seed := maphash.MakeSeed()
	s.system = pooled(func(ctx context.Context, _ int) (workload.Locker, error) {
		conn, err := pgx.Connect(ctx, "postgres://bench@127.0.0.1:"+ports[0]+"/postgres?sslmode=disable")
		return postgresLocker{conn, seed}, err
	})
	return s.await(ctx, func(ctx context.Context) error {
		locker, err := s.system.Open(ctx, 0)
		if err != nil {
			return err
		}
		return locker.Close(ctx)
	})
}

// postgresLocker takes session-level advisory locks, by prepared statements.
type postgresLocker struct {
	conn *pgx.Conn
	seed maphash.Seed
}

func (l postgresLocker) exec(ctx context.Context, query, key string) error {
	_, err := l.conn.Exec(ctx, query, int64(maphash.String(l.seed, key)))
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == deadlockDetected {
		return fmt.Errorf("%w: %w", workload.ErrVictim, err)
	}
	return err
}

func (l postgresLocker) Lock(ctx context.Context, key string) (uint64, error) {
	return 0, l.exec(ctx, "select pg_advisory_lock($1)", key)
}

func (l postgresLocker) Unlock(ctx context.Context, key string) error {
	return l.exec(ctx, "select pg_advisory_unlock($1)", key)
}

func (l postgresLocker) RLock(ctx context.Context, key string) error {
	return l.exec(ctx, "select pg_advisory_lock_shared($1)", key)
}

func (l postgresLocker) RUnlock(ctx context.Context, key string) error {
	return l.exec(ctx, "select pg_advisory_unlock_shared($1)", key)
}

func (l postgresLocker) Close(ctx context.Context) error { return l.conn.Close(ctx) }
