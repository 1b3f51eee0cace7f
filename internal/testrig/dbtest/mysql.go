package dbtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// mysqlUsers is run as each server starts. %[1]s is the right to end others' queries.
const mysqlUsers = `CREATE USER admin IDENTIFIED BY '` + Password + `', app IDENTIFIED BY '` + Password + `', watcher IDENTIFIED BY '` + Password + `';
GRANT ALL ON *.* TO admin WITH GRANT OPTION;
GRANT ALL ON ` + "`test%%`" + `.* TO app;
GRANT PROCESS, %[1]s ON *.* TO watcher;
GRANT SELECT ON performance_schema.* TO watcher;
`

// mysqlKind is how to run MySQL, or MariaDB.
type mysqlKind struct {
	server    string
	install   []string // the command that makes a data directory
	options   []string // for both of those
	killRight string
}

var sharedMySQL, sharedMariaDB shared

// MySQL returns a new database on the MySQL server that tests share, which has the
// default settings for all that bears on locks. The server is the mysqld that
// LOCKD_TEST_MYSQLD names, or else the one in the user's cache, under lockd-ci-mysql/bin.
func MySQL(t testing.TB) *Database {
	t.Helper()
	// On PATH, mysqld is as likely to be MariaDB.
	program := os.Getenv("LOCKD_TEST_MYSQLD")
	if program == "" {
		cache, err := os.UserCacheDir()
		testenv.Need(t, err)
		program = filepath.Join(cache, "lockd-ci-mysql", "bin", "mysqld")
	}
	program = testenv.Program(t, program)
	kind := mysqlKind{
		server: program, install: []string{program, "--initialize-insecure"}, killRight: "CONNECTION_ADMIN",
		options: []string{"--innodb-redo-log-capacity=32M", "--innodb-flush-method=nosync", "--skip-log-bin", "--auto-generate-certs=OFF", "--mysqlx=OFF"},
	}
	return sharedMySQL.get(t, func() (*Database, error) {
		d, _, err := kind.start()
		return d, err
	}).newDatabase(t, "")
}

// MariaDB returns a new database on the MariaDB server that tests share, which has
// the settings that the manual asks for.
func MariaDB(t testing.TB) *Database {
	t.Helper()
	kind := needMariaDB(t)
	return sharedMariaDB.get(t, func() (*Database, error) {
		d, _, err := kind.start("--performance-schema=ON", "--performance-schema-instrument=wait/lock/metadata/sql/mdl=ON")
		return d, err
	}).newDatabase(t, "")
}

// NewMariaDB returns a database on a server that is the test's own. It has only
// the given options, and so by default no performance schema.
func NewMariaDB(t testing.TB, options ...string) *Database {
	t.Helper()
	d, s, err := needMariaDB(t).start(options...)
	testenv.Check(t, err)
	t.Cleanup(s.stop)
	return d.newDatabase(t, "")
}

func needMariaDB(t testing.TB) mysqlKind {
	t.Helper()
	return mysqlKind{
		server:    testenv.Program(t, "mariadbd", "/usr/sbin/mariadbd"),
		install:   []string{testenv.Program(t, "mariadb-install-db"), "--skip-test-db"},
		options:   []string{"--innodb-log-file-size=8M", "--debug-no-sync"},
		killRight: "CONNECTION ADMIN",
	}
}

func (k mysqlKind) start(options ...string) (*Database, *server, error) {
	dir, err := newDir()
	if err != nil {
		return nil, nil, err
	}
	users := filepath.Join(dir, "users.sql")
	if err := os.WriteFile(users, fmt.Appendf(nil, mysqlUsers, k.killRight), 0o600); err != nil {
		return nil, nil, err
	}
	common := slices.Concat([]string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir, "--skip-name-resolve",
		"--innodb-buffer-pool-size=32M", "--innodb-doublewrite=OFF", "--innodb-flush-log-at-trx-commit=0", "--innodb-use-native-aio=OFF"}, k.options)
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	if err := run(exec.Command(k.install[0], slices.Concat(common, k.install[1:])...)); err != nil {
		return nil, nil, err
	}
	d := &Database{Driver: mysqlDriver, Addr: testenv.FreeAddr()}
	host, port := d.hostPort()
	listening := []string{"--bind-address=" + host, "--port=" + port, "--socket=" + filepath.Join(dir, "socket"), "--init-file=" + users, "--max-connections=200"}
	s, err := start(exec.Command(k.server, slices.Concat(common, listening, options)...), os.Kill, d.ping)
	return d, s, err
}
