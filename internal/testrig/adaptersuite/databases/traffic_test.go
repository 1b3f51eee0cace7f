package databases

import (
	"context"
	"flag"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

var traffic = flag.Duration("traffic", 2*time.Second, "how long ordered traffic runs")

// Both adapters run at once, on the same keys and rows. Each piece of work takes keys in
// order, then one connection, then rows in order. Now and then it dawdles, so that waits of
// every kind last long enough to be declared.
func TestOrderedTrafficThroughFullPoolsGivesNoIncident(t *testing.T) {
	const workers, poolSize = 32, 4
	db := adapters[0].start(t)
	pools := []pool{db.open(t, poolSize, shop), shopDatabase{db.Database, "pgx", db.dsn}.open(t, poolSize, shop)}
	incidents, end := incidentsFromNow(t), time.Now().Add(*traffic)
	var done atomic.Int64
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			dice, p := rand.New(rand.NewPCG(1, uint64(worker))), pools[worker%2]
			for time.Now().Before(end) && !t.Failed() {
				ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
				if err := orderedWork(dice, p)(ctx); err != nil {
					t.Error(err)
				}
				cancel()
				done.Add(1)
			}
		})
	}
	group.Wait()
	var credits int64
	testenv.Check(t, db.Open(dbtest.App).QueryRowContext(t.Context(), "SELECT sum(balance) FROM accounts").Scan(&credits))
	if found := incidents(); len(found) > 0 || credits != 2*done.Load() {
		t.Fatalf("%d incidents, and %d credits by %d transactions", len(found), credits, done.Load())
	}
	t.Logf("%d transactions in %v", done.Load(), *traffic)
}

func orderedWork(dice *rand.Rand, p pool) work {
	dawdle := nothing
	if dice.IntN(100) == 0 {
		dawdle = sleep(time.Duration(dice.IntN(200)) * time.Millisecond)
	}
	keys := steps(lock("first/"+strconv.Itoa(dice.IntN(16))), lock("second/"+strconv.Itoa(dice.IntN(16))))
	transfer := p.transaction(within(credit(1+dice.IntN(4))), dawdle, within(credit(5+dice.IntN(4))))
	return []work{
		request(transfer), do(keys, transfer), request(p.alone("SELECT 1"), do(keys, do(transfer))), do(keys, awaited(transfer, p.alone("SELECT 1"))),
	}[dice.IntN(4)]
}
