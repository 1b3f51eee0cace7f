package sim

import (
	"log/slog"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/detector"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/lockmgr"
)

// world is a process as its node sees it.
type world struct{ *process }

func (w world) Send(to wire.NodeID, frame []byte) { w.ends[w.byID(to).index].send(frame) }

func (w world) Backlog(wire.NodeID) int { return 0 }

func (w world) Write(job journal.Job) {
	w.eachRecord(job.Records, w.watch.journalled)
	w.writer.queue(job)
}

func (w world) Answer(answers []core.Answer) {
	for _, answer := range answers {
		if answer.Provisional {
			w.watch.closedEarly(answer.Session)
		} else {
			w.attempts[answer.Conn-1].finish(answer)
		}
	}
}

func (w world) Propose(id uint64, command ledger.Command) {
	w.watch.noteCuts(w.process)
	w.raft.propose(w.process, id, command)
}

func (w world) StepDown(to wire.NodeID) {
	w.After(w.vary(w.setup.Hop), func() {
		if w.raft.leader == w.process {
			w.raft.elect(w.byID(to).process)
		}
	})
}

func (w world) Analyse(analysis *detector.Analysis) {
	w.watch.noteCuts(w.process)
	plan := analysis.Run()
	w.watch.planned(analysis.Cut, &plan)
	w.After(w.vary(w.setup.Hop), func() { w.post(func() { w.node.Analysed(analysis, plan) }) })
}

func (w world) Administer(lockmgr.Caller, *protocol.Query) {
	panic("sim: nobody sends an operator's commands")
}

func (w world) Log(_ slog.Level, text string) { w.tracef("%v logs: %s", w.machine, text) }
