package election

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	// probePeriod is how long the disk may be idle before it is tried.
	probePeriod = 500 * time.Millisecond
	healthCheck = 50 * time.Millisecond
)

var (
	errStalled   = errors.New("this node's disk is stalled: check the volume of its data directory, or move the node to another")
	errHung      = errors.New("this node has stopped working through its inputs: send it SIGQUIT, which logs its stacks, and start it again")
	errWithdrawn = errors.New("this node has withdrawn from Raft")
)

// health decides when this node withdraws: it then sends none of Raft's
// messages, so it cannot stay leader, campaign or vote, and it is unfit.
//
// A node withdraws while it is hung or its writes fail. If its disk stalls, it
// withdraws only once it sees that a majority can still write. When all disks
// stall together nobody could take over, and grants, which need no fsync, go on.
type health struct {
	self   wire.NodeID
	store  *store
	vitals *vitals
	voters func() []wire.NodeID
	alive  func() bool
	unfit  *reasons
	log    *slog.Logger

	hung, stalled, withdrawn atomic.Bool

	// Only run uses these.
	wasOverdue bool
	outrun     bool // in this stall, a majority has written meanwhile
}

func (h *health) run(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, healthCheck, nil) {
		disk := h.store.disk.current()
		h.noteStall(disk)
		h.hung.Store(!h.alive())
		h.withdrawFor(h.fault(disk))
	}
}

// keepProbing makes sure that there are writes to judge the disk by.
func (h *health) keepProbing(ctx context.Context) {
	for ctx.Err() == nil {
		wait := probePeriod - time.Since(h.store.disk.current().lastGood)
		if wait <= 0 {
			h.store.probe()
			wait = probePeriod
		}
		sleep(ctx, wait, nil)
	}
}

func (h *health) noteStall(disk diskState) {
	// It takes two looks, since the first may follow a pause of the whole process.
	overdue := disk.overdue() && h.wasOverdue
	h.wasOverdue = disk.overdue()
	switch stalled := h.stalled.Load(); {
	case overdue && !stalled:
		h.stalled.Store(true)
		h.log.Error(errStalled.Error(), "file", h.store.path(), "no_answer_for", disk.patience())
	case stalled && !disk.overdue() && !disk.late:
		h.stalled.Store(false)
		h.outrun = false
		h.log.Info("the disk answers again")
	}
	h.outrun = h.outrun || overdue && h.majorityWroteSince(disk.busySince)
}

func (h *health) majorityWroteSince(since time.Time) bool {
	voters, wrote := h.voters(), 0
	for _, id := range voters {
		if other := h.vitals.of(id); id != h.self && !other.withdrawn && other.lastGood.After(since) {
			wrote++
		}
	}
	return 2*wrote > len(voters)
}

// fault returns why the node must withdraw, or "".
func (h *health) fault(disk diskState) string {
	switch {
	case disk.failure != nil:
		return fmt.Sprintf("this node cannot write to its disk (%v): make room on the volume of its data directory, or mend it", rootCause(disk.failure))
	case h.outrun:
		return errStalled.Error()
	case h.hung.Load():
		return errHung.Error()
	}
	return ""
}

func (h *health) withdrawFor(fault string) {
	h.withdrawn.Store(fault != "")
	changed := h.unfit.set("health", fault)
	switch {
	case changed && fault != "":
		h.log.Error("leaving the work to the other nodes", "reason", fault)
	case changed:
		h.log.Info("this node is fit to work again")
	}
}

// rootCause drops the file names and offsets, which vary from one try to the next.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// maySend returns nil once a message of Raft's may leave the node.
func (h *health) maySend() error {
	if h.withdrawn.Load() {
		return errWithdrawn
	}
	return h.store.saveVotes()
}

func (h *health) report() vitalsReport {
	disk := h.store.disk.current()
	return vitalsReport{Write: disk.typical, SinceGood: time.Since(disk.lastGood), Withdrawn: h.withdrawn.Load()}
}

// Alive returns nil unless the node is stuck: its disk is stalled, or
// Config.Alive says no. It never blocks.
func (c *Cluster) Alive() error {
	switch {
	case c.health.stalled.Load():
		return errStalled
	case c.health.hung.Load():
		return errHung
	}
	return nil
}
