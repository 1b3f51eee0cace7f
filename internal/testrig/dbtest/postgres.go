package dbtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// stopPostgres ends a server at once. A kill would leave its children and shared memory behind.
const stopPostgres = syscall.SIGQUIT

const postgresRoles = `CREATE ROLE app LOGIN PASSWORD '` + Password + `';
CREATE ROLE watcher LOGIN PASSWORD '` + Password + `' IN ROLE pg_read_all_stats, pg_signal_backend;
ALTER DATABASE postgres OWNER TO app;
GRANT ALL ON SCHEMA public TO app;
`

const postgresAccess = `host all,replication admin 127.0.0.1/32 trust
host all all 127.0.0.1/32 password
`

var sharedPostgres shared

// Postgres returns a new database on the PostgreSQL server that tests share.
func Postgres(t testing.TB) *Database {
	t.Helper()
	setup := needPostgres(t)
	return sharedPostgres.get(t, func() (*Database, error) {
		d := &Database{Driver: postgresDriver, Addr: testenv.FreeAddr(), Name: "postgres"}
		cmd, err := setup.newServer(d, nil)
		if err == nil {
			_, err = start(cmd, stopPostgres, d.ping)
		}
		return d, err
	}).newDatabase(t, " OWNER "+App)
}

// NewPostgres returns the database "postgres" of a server that is the test's own.
// Each of settings is NAME=VALUE.
func NewPostgres(t testing.TB, settings ...string) *Database {
	t.Helper()
	d := &Database{Driver: postgresDriver, Addr: testenv.FreeAddr(), Name: "postgres", t: t}
	cmd, err := needPostgres(t).newServer(d, settings)
	testenv.Check(t, err)
	d.serve(cmd)
	d.fill()
	return d
}

// Standby returns the same database on a new hot standby of its PostgreSQL server.
func (d *Database) Standby(settings ...string) *Database {
	d.t.Helper()
	setup, standby := needPostgres(d.t), *d
	standby.Addr = testenv.FreeAddr()
	cmd, err := setup.server(&standby, settings, func(data string) (*exec.Cmd, error) {
		return setup.command("pg_basebackup", "--dbname", d.URL(Admin), "--pgdata", data, "--write-recovery-conf", "--no-sync", "--no-manifest", "--checkpoint=fast")
	})
	testenv.Check(d.t, err)
	standby.serve(cmd)
	return &standby
}

func (d *Database) serve(cmd *exec.Cmd) {
	d.t.Helper()
	d.t.Cleanup(func() { _ = os.RemoveAll(cmd.Dir) })
	startForTest(d.t, cmd, stopPostgres, d)
}

// PgBouncer returns the same database behind a new PgBouncer in transaction mode,
// which has poolSize connections to the server for each user.
func (d *Database) PgBouncer(poolSize int) *Database {
	d.t.Helper()
	program, pooled := testenv.Program(d.t, "pgbouncer", "/usr/sbin/pgbouncer"), *d
	pooled.Addr = testenv.FreeAddr()
	host, serverPort := d.hostPort()
	_, port := pooled.hostPort()
	dir, err := newDir()
	testenv.Check(d.t, err)
	config := fmt.Appendf(nil, `[databases]
* = host=%[1]s port=%[2]s
[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
ignore_startup_parameters = extra_float_digits
default_pool_size = %[4]d
`, host, serverPort, port, poolSize)
	users := fmt.Appendf(nil, "%[2]q %[1]q\n%[3]q %[1]q\n%[4]q %[1]q\n", Password, Admin, App, Watcher)
	cmd := exec.Command(program, "pgbouncer.ini")
	cmd.Dir = dir
	testenv.Check(d.t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), config, 0o644),
		os.WriteFile(filepath.Join(dir, "users"), users, 0o644), proctest.DropRoot(dir, cmd))
	startForTest(d.t, cmd, os.Kill, &pooled)
	return &pooled
}

// postgresSetup is PostgreSQL's programs, and a directory for its servers. Each
// starts as a copy of "template" in there, since initdb takes longer than most tests.
type postgresSetup struct{ bin, dir string }

func needPostgres(t testing.TB) postgresSetup {
	t.Helper()
	setup, err := setUpPostgres()
	if errors.Is(err, testenv.ErrMissing) {
		testenv.Need(t, err)
	}
	testenv.Check(t, err)
	return setup
}

var setUpPostgres = sync.OnceValues(func() (setup postgresSetup, err error) {
	initdb, err := testenv.Find("/usr/lib/postgresql/*/bin/initdb", "initdb")
	if err != nil {
		return setup, err
	}
	setup.bin = filepath.Dir(initdb)
	setup.dir, err = newDir()
	if err != nil {
		return setup, err
	}
	create, errCreate := setup.command("initdb", "--no-sync", "--username="+Admin, "--auth=trust", "--locale=C", "--encoding=UTF8", "--wal-segsize=1", "template")
	addRoles, errRoles := setup.command("postgres", "--single", "-F", "-D", "template", "postgres")
	if err := errors.Join(errCreate, errRoles); err != nil {
		return setup, err
	}
	addRoles.Stdin = strings.NewReader(postgresRoles)
	return setup, errors.Join(run(create), run(addRoles),
		os.WriteFile(filepath.Join(setup.dir, "template", "pg_hba.conf"), []byte(postgresAccess), 0o600))
})

// command runs one of PostgreSQL's programs.
func (p postgresSetup) command(program string, args ...string) (*exec.Cmd, error) {
	return p.asOwner(exec.Command(filepath.Join(p.bin, program), args...))
}

func (p postgresSetup) asOwner(cmd *exec.Cmd) (*exec.Cmd, error) {
	cmd.Dir = p.dir
	return cmd, proctest.DropRoot(p.dir, cmd)
}

func (p postgresSetup) newServer(d *Database, settings []string) (*exec.Cmd, error) {
	return p.server(d, settings, func(data string) (*exec.Cmd, error) { return p.asOwner(exec.Command("cp", "-Rp", "template", data)) })
}

// server makes a data directory with populate, and returns the command that serves it at d.
func (p postgresSetup) server(d *Database, settings []string, populate func(data string) (*exec.Cmd, error)) (*exec.Cmd, error) {
	host, port := d.hostPort()
	data := filepath.Join(p.dir, port)
	cmd, err := populate(data)
	if err == nil {
		err = run(cmd)
	}
	if err != nil {
		return nil, err
	}
	args := []string{"-D", data, "-h", host, "-p", port, "-k", "", "-F"}
	for _, setting := range append([]string{"shared_buffers=16MB", "max_connections=200", "max_prepared_transactions=10", "autovacuum=off", "jit=off"}, settings...) {
		args = append(args, "-c", setting)
	}
	cmd, err = p.command("postgres", args...)
	cmd.Dir = data
	return cmd, err
}
