package server

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/lib/printable"
)

const (
	// maxUnflushed bounds how many steps can share one flush.
	maxUnflushed = 64
	maxKeptFrame = 1 << 20
	healEvery    = time.Second
)

// step gives the core some inputs, unless the node is closed. System calls cost
// far more than inputs do, so the flush is left to the last of the goroutines
// that are queueing to step.
func (n *Node) step(inputs func()) { n.stepOn(false, inputs) }

// stepOn is step for a caller that may know that it has another to come. It still
// flushes if that was left to it, since nobody else should wait for its next.
func (n *Node) stepOn(more bool, inputs func()) {
	n.queued.Add(1)
	n.mu.Lock()
	defer n.mu.Unlock()
	defer crashOnPanic()
	n.queued.Add(-1)
	if n.closed {
		return
	}
	n.core.Advance(n.now())
	inputs()
	n.unflushed++
	n.flushDue = n.flushDue || !more
	switch {
	case n.unflushed >= maxUnflushed:
		n.flush()
	case !n.flushDue || n.yielding || n.queued.Load() > 0:
	case len(n.ports.waiters)+n.ports.busy > 1:
		n.yieldThenFlush()
	default:
		n.flush()
	}
}

// yieldThenFlush lets other goroutines add to the batch first. Each connection has
// its own, and those that are about to step are not queueing yet.
func (n *Node) yieldThenFlush() {
	n.yielding = true
	n.mu.Unlock()
	runtime.Gosched()
	n.mu.Lock()
	if n.yielding = false; !n.closed && n.unflushed > 0 {
		n.flush()
	}
}

// crashOnPanic ends the process when a step panics. Steps run on their callers'
// goroutines, and net/http would recover and let the node go on granting with a
// broken invariant. The lock stays held until the process is gone.
func crashOnPanic() {
	if cause := recover(); cause != nil {
		report := fmt.Sprintf("%v\n\n%s", cause, debug.Stack())
		go func() { panic(report) }()
		select {}
	}
}

// read looks at the core between two steps.
func read[T any](n *Node, look func() T) T {
	n.mu.Lock()
	defer n.mu.Unlock()
	return look()
}

func (n *Node) onTimer() { n.step(func() { n.timerAt = 0 }) }

func (n *Node) flush() {
	n.unflushed, n.flushDue = 0, false
	out := n.core.Flush()
	var failure error
	var unapplied []core.Proposal
	if len(out.Records) > 0 && !n.sick {
		failure = n.file.Write(out.Records)
	}
	if failure == nil {
		n.sendPackets(out.Packets)
	} else {
		unapplied, out.Proposals = out.Proposals, nil
		for i := range out.Answers {
			a := &out.Answers[i]
			*a = core.Answer{Port: a.Port, Answer: wire.Answer{ID: a.ID, Session: a.Session, Problem: core.ErrUnavailable}}
		}
	}
	n.ports.deliver(n.core.Origin(), out.Answers)
	n.startTasks(&out)
	for _, note := range out.Notes {
		n.log.Log(context.Background(), note.Level, printable.Text(note.Text))
	}
	out.Reset()
	n.returnInboxes()
	if failure != nil {
		n.fallSick(failure)
		for _, proposal := range unapplied {
			n.core.Concluded(proposal.ID, n.machine.current())
		}
		n.flush()
		return
	}
	if deadline := n.core.Deadline(); n.timerAt == 0 || deadline < n.timerAt {
		n.timerAt = deadline
		n.timer.Reset(deadline.Sub(n.now()).Std())
	}
}

func (n *Node) sendPackets(packets []core.Addressed) {
	for i := range packets {
		link, burst := n.links[packets[i].To], 0
		for part := range packets[i].Parts {
			frame, _ := part.MarshalMsg(n.frame[:0]) // encoding to memory cannot fail
			if burst += len(frame); burst > maxKeptFrame {
				link.AllowBurst(burst)
			}
			if link.Send(frame); cap(frame) <= maxKeptFrame {
				n.frame = frame
			}
		}
	}
}

// fallSick takes the node out of service until its journal can be written again.
// The packets of the failed flush are lost, so the links must break.
func (n *Node) fallSick(failure error) {
	n.log.Error("cannot write the journal; this node takes no part in granting until it can", "err", failure)
	n.sick = true
	n.core.SetSick(true)
	for _, link := range n.links {
		n.dropLink(link)
	}
	n.task(func() {
		for read(n, func() bool { return n.sick }) {
			select {
			case <-time.After(healEvery):
				n.step(n.heal)
			case <-n.ctx.Done():
				return
			}
		}
	})
}

func (n *Node) heal() {
	if n.file.Rewrite() == nil {
		n.log.Info("the journal can be written again")
		n.sick = false
		n.core.SetSick(false)
	}
}
