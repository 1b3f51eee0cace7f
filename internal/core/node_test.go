package core

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
)

// alone is the World of a cluster of one, whose disk and Raft move only when a test says.
// Whole clusters are tested in package sim.
type alone struct {
	World
	*Node
	now     wire.Instant
	state   ledger.State
	pending []func()
	job     journal.Job
	answers []Answer
	log     []string
}

func (a *alone) Backlog(wire.NodeID) int       { return 0 }
func (a *alone) Write(job journal.Job)         { a.job = job }
func (a *alone) Answer(answers []Answer)       { a.answers = append(a.answers, answers...) }
func (a *alone) Log(_ slog.Level, text string) { a.log = append(a.log, text) }

func (a *alone) Propose(id uint64, command ledger.Command) {
	a.state, _ = a.state.Apply(command)
	a.pending = append(a.pending, func() { a.Concluded(id, a.state) })
}

func newAlone() *alone {
	a := &alone{now: 1}
	options := DefaultOptions()
	options.ID, options.Boot = 1, 1
	a.Node = New(options, a, new(journal.Store), 0, a.now)
	a.Elected(cluster.Standing{Leader: 1, Leading: true, Voters: []wire.NodeID{1}}, a.state)
	return a
}

// settle lets Raft and the disk do all that they are asked.
func (a *alone) settle() {
	for range 5 {
		a.Flush()
		for _, conclude := range a.pending {
			conclude()
		}
		a.pending = nil
		a.persist(true)
	}
}

func (a *alone) persist(synced bool) {
	progress := journal.Progress{Jobs: a.job.Number, Written: a.job.Position}
	if synced {
		progress.Synced = a.job.Position
	}
	a.Persisted(progress)
	a.Flush()
}

func (a *alone) lock(id uint64, key string, durable bool) {
	a.Call(1, &wire.Call{
		ID: id, Op: wire.OpAcquire, Session: wire.SessionID{Nonce: id}, Open: &wire.SessionSpec{TTL: wire.DefaultTTL, Durable: durable},
		Locks: []wire.Claim{{Key: key, Mode: wire.Exclusive}},
	})
	a.Flush()
}

func TestACallWaitsForTheFirstView(t *testing.T) {
	a := newAlone()
	a.lock(1, "k", false)
	before := len(a.answers)
	a.settle()
	if before != 0 || len(a.answers) != 1 || a.answers[0].Fence == 0 {
		t.Errorf("%d answers before the view, and then %+v", before, a.answers)
	}
}

func TestAGrantWaitsForItsWriteAndADurableOneForItsSync(t *testing.T) {
	a := newAlone()
	a.settle()
	a.lock(1, "durable", true)
	a.lock(2, "short", false)
	unwritten := len(a.answers)
	a.persist(false)
	unsynced := len(a.answers)
	a.persist(true)
	if unwritten != 0 || unsynced != 1 || len(a.answers) != 2 || a.answers[0].ID != 2 {
		t.Errorf("%d answers before the write, %d before the sync, and then %+v", unwritten, unsynced, a.answers)
	}
}

func TestAStalledDiskIsToldOfOnceAndUntilItAnswers(t *testing.T) {
	a := newAlone()
	a.settle()
	a.lock(1, "k", false)
	for range 20 {
		a.now = a.now.Add(wire.Duration(100 * time.Millisecond))
		a.Advance(a.now)
		a.Flush()
	}
	if why := a.Health().NotReady(); why != diskStalled || strings.Count(strings.Join(a.log, ""), diskStalled) != 1 {
		t.Errorf("not ready because %q, with the log %q", why, a.log)
	}
	a.persist(false)
	if why := a.Health().NotReady(); why != "" || len(a.answers) != 1 {
		t.Errorf("afterwards not ready because %q, with %d answers", why, len(a.answers))
	}
}
