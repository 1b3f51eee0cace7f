package server

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/election"
	"github.com/lockd/lockd/internal/core/detector"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/lockmgr"
)

const stepDownWithin = time.Second

// tasks does the slow things that the core asks for, each on a goroutine of its own,
// and gives it the outcome as a later input.
type tasks struct {
	ctx     context.Context // ends when the node is closed
	driver  *driver
	machine *machine
	log     *slog.Logger

	cluster *election.Cluster // set before started is closed
	started chan struct{}
	running sync.WaitGroup
	// removing keeps two removals from each counting on the other's node.
	removing sync.Mutex
}

func (t *tasks) start(run func()) {
	t.running.Go(func() {
		select {
		case <-t.started:
			run()
		case <-t.ctx.Done():
		}
	})
}

func (t *tasks) commit(e entry) error {
	e.Format = storedFormat
	data, err := e.MarshalMsg(nil)
	if err == nil {
		_, err = t.cluster.Apply(data)
	}
	return err
}

func (t *tasks) conclude(proposal uint64) {
	t.driver.step(func() { t.driver.core.Concluded(proposal, t.machine.current()) })
}

func (t *tasks) Propose(id uint64, command ledger.Command) {
	t.start(func() {
		e := entry{Command: command}
		if command.Judge != nil { // so that the cure knows of the latest orders
			t.driver.flushNotes()
			e.Notes = t.driver.nextNotes()
		}
		if err := t.commit(e); err != nil {
			t.log.Debug("a proposal may not have been committed", "err", err)
		}
		t.conclude(id)
	})
}

func (t *tasks) StepDown(to wire.NodeID) {
	t.start(func() {
		ctx, cancel := context.WithTimeout(t.ctx, stepDownWithin)
		defer cancel()
		if err := t.cluster.StepDown(ctx, to); err != nil {
			t.log.Debug("could not hand over the leadership", "to", to, "err", err)
		}
	})
}

func (t *tasks) Analyse(analysis *detector.Analysis) {
	t.start(func() {
		plan := analysis.Run()
		t.driver.step(func() { t.driver.core.Analysed(analysis, plan) })
	})
}

func (t *tasks) Administer(caller lockmgr.Caller, command *protocol.Query) {
	t.start(func() {
		problem := t.administer(command)
		t.driver.step(func() { t.driver.core.Finished(caller, problem) })
	})
}

// administer does, on the leader, what was asked of any node.
func (t *tasks) administer(command *protocol.Query) *wire.Problem {
	var err error
	switch command.Kind {
	case protocol.QueryRecordNotes:
		err = t.commit(entry{Notes: command.Notes})
	case protocol.QueryEndGrace:
		err = t.commit(entry{Command: ledger.Command{EndGrace: &ledger.EndGrace{GraceView: t.machine.current().Config.GraceView}}})
	default:
		t.removing.Lock()
		defer t.removing.Unlock()
		voters := t.cluster.Voters()
		refusal := read(t.driver, func() *wire.Problem { return t.driver.core.Health().CanRemove(command.Node, voters) })
		if refusal != nil {
			return refusal
		}
		err = t.cluster.Remove(command.Node)
	}
	if err != nil {
		return wire.Problemf(wire.CodeUnavailable, "the change may not have been made (%v); look at lockd status, and try again", err)
	}
	t.conclude(0)
	return nil
}
