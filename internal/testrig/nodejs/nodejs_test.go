package nodejs

import (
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

func TestClient(t *testing.T) {
	c := Need(t)
	cluster := proctest.Start(t, proctest.Options{Binary: *binary, Size: 1})
	addr := "LOCKD_ADDR=" + cluster.URLs()[0]
	run := func(t *testing.T, name string, env ...string) {
		node := exec.CommandContext(t.Context(), c.Node, "--test", "--test-reporter=spec", "--test-timeout=180000", c.Script(name+".test.js"))
		node.Env = append(append(os.Environ(), addr), env...)
		if out, err := node.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
	}
	for _, name := range []string{"locking", "nesting", "process", "services"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, name)
		})
	}
	t.Run("pg", func(t *testing.T) {
		t.Parallel()
		db := dbtest.Postgres(t)
		watcher := exec.Command(cluster.Binary, "watch-postgres", db.URL(dbtest.Watcher))
		watcher.Env = append(os.Environ(), addr)
		testenv.Background(t, watcher)
		run(t, "pg", "DATABASE_URL="+db.URL(dbtest.App), "POOLER_URL="+db.PgBouncer(4).URL(dbtest.App))
	})
}
