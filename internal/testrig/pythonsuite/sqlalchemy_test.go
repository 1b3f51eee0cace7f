//go:build unix

package pythonsuite

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"testing"

	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

var binary = flag.String("lockd", "", "the lockd to run, in place of one built from this checkout")

func TestMain(m *testing.M) {
	defer dbtest.Stop()
	m.Run()
}

func TestSQLAlchemy(t *testing.T) {
	python := testenv.Python(t, "pytest", "sqlalchemy", "greenlet", "psycopg", "psycopg2", "asyncpg", "pymysql")
	postgres, mariadb := dbtest.Postgres(t), dbtest.MariaDB(t)
	databases, err := json.Marshal(map[string]string{
		"postgres":  postgres.URL(dbtest.App),
		"pgbouncer": postgres.PgBouncer(4).URL(dbtest.App),
		"mariadb":   mariadb.URL(dbtest.App),
	})
	testenv.Check(t, err)

	cluster := proctest.Start(t, proctest.Options{Binary: *binary, Size: 1})
	env := append(os.Environ(), "LOCKD_ADDR="+cluster.URLs()[0])
	for command, db := range map[string]*dbtest.Database{"watch-postgres": postgres, "watch-mysql": mariadb} {
		watcher := exec.Command(cluster.Binary, command, db.URL(dbtest.Watcher))
		watcher.Env = env
		testenv.Background(t, watcher)
	}

	pytest := exec.CommandContext(t.Context(), python, "-m", "pytest", "-q", "--tb=short", "tests/test_sqlalchemy.py")
	pytest.Dir, pytest.Env = "../../../clients/python", append(env, "LOCKD_TEST_DATABASES="+string(databases))
	out, err := pytest.CombinedOutput()
	t.Logf("%s", out)
	testenv.Check(t, err)
}
