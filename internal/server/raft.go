package server

import (
	"context"
	"time"

	"github.com/lockd/lockd/election"
	"github.com/lockd/lockd/internal/core"
)

const stepDownWithin = time.Second

// term tells whether this node is the detector. The node's lock guards it.
type term struct {
	ctx     context.Context // nil unless leading; ends with the term
	end     context.CancelFunc
	changed chan struct{} // closed, and replaced, when a term begins
}

func (t *term) set(leading bool) {
	switch {
	case leading && t.ctx == nil:
		t.ctx, t.end = context.WithCancel(context.Background())
		close(t.changed)
		t.changed = make(chan struct{})
	case !leading && t.ctx != nil:
		t.end()
		t.ctx = nil
	}
}

func (n *Node) onStanding(s election.Standing) {
	n.step(func() {
		n.core.Elected(core.Standing{Leader: s.Leader, Leading: s.Leading, Voters: s.Voters}, n.machine.current())
		n.term.set(s.Leading)
	})
}

// WhileLeading calls lead for each term in which this node is the detector, with
// a context that ends with the term. It returns when ctx ends.
func (n *Node) WhileLeading(ctx context.Context, lead func(context.Context)) {
	for ctx.Err() == nil {
		t := read(n, func() term { return n.term })
		if t.ctx != nil {
			leading, cancel := context.WithCancel(ctx)
			stop := context.AfterFunc(t.ctx, cancel)
			lead(leading)
			stop()
			cancel()
		}
		select {
		case <-t.changed:
		case <-ctx.Done():
		}
	}
}

// RecordDelivery commits how far a receiver's alerts have been delivered.
func (n *Node) RecordDelivery(ctx context.Context, receiver string, event uint64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return n.commit(entry{Receiver: receiver, Delivered: event})
}

func (n *Node) commit(e entry) error {
	e.Format = storedFormat
	data, err := e.MarshalMsg(nil)
	if err == nil {
		_, err = n.cluster.Apply(data)
	}
	return err
}

// task runs something slow that the core asked for. The node's lock is held.
func (n *Node) task(run func()) {
	n.tasks.Go(func() {
		select {
		case <-n.started:
			run()
		case <-n.ctx.Done():
		}
	})
}

func (n *Node) startTasks(out *core.Output) {
	for _, proposal := range out.Proposals {
		n.task(func() {
			if err := n.commit(entry{Command: proposal.Command}); err != nil {
				n.log.Debug("a proposal may not have been committed", "err", err)
			}
			n.step(func() { n.core.Concluded(proposal.ID, n.machine.current()) })
		})
	}
	if analysis := out.Analysis; analysis != nil {
		n.task(func() {
			plan := analysis.Run()
			n.step(func() { n.core.Analysed(analysis, plan) })
		})
	}
	for _, chore := range out.Chores {
		n.task(func() {
			problem := n.doChore(chore.Query)
			n.step(func() { n.core.Finished(chore, problem) })
		})
	}
	if heir := out.StepDown; heir != 0 {
		n.task(func() {
			ctx, cancel := context.WithTimeout(n.ctx, stepDownWithin)
			defer cancel()
			if err := n.cluster.StepDown(ctx, heir); err != nil {
				n.log.Debug("could not hand over the leadership", "to", heir, "err", err)
			}
		})
	}
}
