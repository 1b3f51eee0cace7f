//go:build unix

package pgwatch

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

const password = "hunter2-secret" // of every role

const schema = `
	CREATE ROLE app LOGIN PASSWORD '` + password + `';
	CREATE ROLE watcher LOGIN PASSWORD '` + password + `' IN ROLE pg_read_all_stats, pg_signal_backend;
	CREATE TABLE accounts AS SELECT id, 0 AS balance FROM generate_series(1, 100) id;
	ALTER TABLE accounts ADD PRIMARY KEY (id), OWNER TO app`

// postgres is a real server with the roles admin, app and watcher, and a table of accounts.
type postgres struct {
	testing.TB
	addr  string
	admin *pgx.Conn
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// scratch holds the servers' files. Each starts as a copy of its "template",
// since initdb takes longer than most tests.
var scratch struct {
	sync.Once
	dir string
}

func TestMain(m *testing.M) {
	m.Run()
	_ = os.RemoveAll(scratch.dir)
}

func command(t testing.TB, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = scratch.dir
	testenv.Check(t, proctest.DropRoot(scratch.dir, cmd))
	return cmd
}

func execute(t testing.TB, program string, args ...string) {
	if out, err := command(t, program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

func makeTemplate(t testing.TB, initdb string) {
	scratch.dir = must(os.MkdirTemp("", "lockd-postgres"))(t)
	execute(t, initdb, "--no-sync", "--username=admin", "--auth=trust", "--locale=C", "--encoding=UTF8", "template")
	rules := "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 password\n"
	testenv.Check(t, os.WriteFile(filepath.Join(scratch.dir, "template", "pg_hba.conf"), []byte(rules), 0o600))
}

func startPostgres(t testing.TB) *postgres {
	initdb := testenv.Program(t, "/usr/lib/postgresql/*/bin/initdb", "initdb")
	scratch.Do(func() { makeTemplate(t, initdb) })
	p := &postgres{TB: t, addr: testenv.FreeAddr()}
	host, port, _ := net.SplitHostPort(p.addr)
	data := filepath.Join(scratch.dir, port)
	execute(t, "cp", "-Rp", "template", data)
	t.Cleanup(func() { _ = os.RemoveAll(data) })
	cmd := command(t, filepath.Join(filepath.Dir(initdb), "postgres"), "-D", data, "-h", host, "-p", port, "-k", "", "-F", "-c", "shared_buffers=16MB")
	testenv.Background(t, cmd)
	t.Cleanup(func() { // a kill would leave its children and shared memory behind
		_ = cmd.Process.Signal(syscall.SIGQUIT)
		_ = cmd.Wait()
	})
	testenv.Eventually(t, "PostgreSQL is up", func() bool {
		p.admin, _ = pgx.Connect(t.Context(), p.dsn("admin"))
		return p.admin != nil
	})
	must(p.admin.Exec(t.Context(), schema))(t)
	return p
}

func (p *postgres) dsn(role string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/postgres?sslmode=disable", role, password, p.addr)
}

func (p *postgres) connect(role string) *pgx.Conn {
	return p.keepOpen(must(pgx.Connect(p.Context(), p.dsn(role)))(p))
}

// keepOpen makes a connection last until the test ends. One that nothing refers
// to would be closed by the garbage collector, and lose its locks.
func (p *postgres) keepOpen(conn *pgx.Conn) *pgx.Conn {
	socket := conn.PgConn().Conn()
	p.Cleanup(func() { _ = socket.Close() })
	return conn
}

// begin starts a transaction that is tagged as the manual says.
func begin(ctx context.Context, conn *pgx.Conn, tag string) error {
	_, err := conn.Exec(ctx, "BEGIN")
	if err == nil {
		_, err = conn.Exec(ctx, "SELECT set_config('application_name', $1, true)", tag)
	}
	return err
}

func update(ctx context.Context, conn *pgx.Conn, account int) error {
	_, err := conn.Exec(ctx, "UPDATE accounts SET balance = balance + 1 /* private */ WHERE id = $1", account)
	return err
}

// holding returns a connection in a tagged transaction that has locked some accounts.
func (p *postgres) holding(role, tag string, accounts ...int) *pgx.Conn {
	conn := p.connect(role)
	err := begin(p.Context(), conn, tag)
	for _, account := range accounts {
		if err == nil {
			err = update(p.Context(), conn, account)
		}
	}
	return must(conn, err)(p)
}

// block runs work, and returns once that has made conn wait for a lock.
func (p *postgres) block(conn *pgx.Conn, work func() error) <-chan error {
	pid, done := conn.PgConn().PID(), async(work)
	testenv.Eventually(p, "a query waits", func() (waits bool) {
		err := p.admin.QueryRow(p.Context(), "SELECT EXISTS (SELECT FROM pg_locks WHERE pid = $1 AND waitstart IS NOT NULL)", pid).Scan(&waits)
		return must(waits, err)(p)
	})
	return done
}

func (p *postgres) blockOn(conn *pgx.Conn, account int) <-chan error {
	return p.block(conn, func() error { return update(p.Context(), conn, account) })
}

func async(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

// watch runs a watcher until the test ends.
func (p *postgres) watch(lockd Lockd, config Config) *testenv.Log {
	log := new(testenv.Log)
	config.Server, config.Interval = must(ParseDSN(p.dsn("watcher")))(p), DefaultInterval
	config.Logger = log.Logger()
	done := async(func() error { return Watch(p.Context(), lockd, config) })
	p.Cleanup(func() {
		if err := <-done; err != nil || p.Failed() || log.Count(password) > 0 {
			p.Errorf("the watcher ended with %v, and logged:\n%s", err, log)
		}
	})
	testenv.Eventually(p, "the watcher is watching", func() bool { return log.Count("msg=watching") > 0 })
	return log
}

// startLockd returns a client of each node of a cluster of three.
func startLockd(t testing.TB) (clients []*client.Client) {
	for _, node := range daemontest.Start(t, 3) {
		c := must(client.New(client.Config{Addrs: []string{node.URL()}}))(t)
		t.Cleanup(func() { _ = c.Close() })
		clients = append(clients, c)
	}
	return clients
}
