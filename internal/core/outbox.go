package core

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/lockmgr"
)

// outbox delays answers until the journal behind them is safe.
//
// Each flush seals the changes since the last into a batch for the backups.
// Invariant: an answer leaves only after every backup has acknowledged a batch
// that was sealed after it was decided, even an empty one. Backups stop
// acknowledging a view once it ends, so a node that was voted out can neither
// grant nor renew, nor show what it thinks is held, however wrong its clock is.
type outbox struct {
	changes  []lockmgr.Change   // not yet sealed
	rooms    [][]lockmgr.Change // for them, left by batches that were acknowledged
	receipts []uint64
	settled  uint64

	answers []heldAnswer // oldest first, from start
	start   int
	sealed  int // answers[start:sealed] belong to batches

	batches   []batch // not yet acknowledged, oldest first
	lastBatch uint64
	lastMark  lockmgr.Mark
	acked     []uint64 // by each backup
}

type heldAnswer struct {
	to     lockmgr.Caller
	answer wire.Answer
	result *Result
}

type batch struct {
	number  uint64
	changes []lockmgr.Change
	answers int
	mark    lockmgr.Mark
	at      wire.Instant
	tick    uint64
}

const maxRooms = 8

// makeRoom readies the next batch. It ends a flush, since a room may still be in
// that flush's Output.
func (o *outbox) makeRoom() {
	if last := len(o.rooms) - 1; o.changes == nil && last >= 0 {
		o.changes, o.rooms = o.rooms[last], o.rooms[:last]
	}
}

// unacknowledged returns the sealed changes that some backup may lack.
func (o *outbox) unacknowledged() (changes []lockmgr.Change) {
	for _, b := range o.batches {
		changes = append(changes, b.changes...)
	}
	return changes
}

// newView puts all that the last view left unacknowledged behind this one's
// first batch. The changes themselves reached the new backups in the fill.
func (o *outbox) newView(backups int) {
	o.batches, o.sealed, o.lastMark = nil, o.start, 0
	o.acked = make([]uint64, backups)
}

// seal ends the current batch, and reports whether that freed answers at once.
func (n *Node) seal() bool {
	o := &n.outbox
	mark := n.locks.Mark()
	if !n.view.serving || len(o.changes) == 0 && len(o.answers) == o.sealed && mark == o.lastMark {
		return false
	}
	view := n.config.Active.Number
	record := journal.Record{
		Kind: journal.Append, Copy: journal.CopyID{View: view, Home: n.ID},
		Changes: o.changes, Receipts: o.receipts, Settled: o.settled,
	}
	n.keep(record)
	o.lastBatch++
	for _, backup := range n.view.self.Backups {
		n.link(backup).send(Message{Kind: KindAppend, View: view, Record: record, Batch: o.lastBatch})
	}
	o.batches = append(o.batches, batch{o.lastBatch, o.changes, len(o.answers) - o.sealed, mark, n.now, n.ticks})
	o.changes, o.receipts, o.settled = nil, nil, 0
	o.sealed, o.lastMark = len(o.answers), mark
	if len(o.acked) > 0 {
		return false
	}
	n.release(o.lastBatch)
	return true
}

func (n *Node) onAck(from wire.NodeID, number uint64) {
	n.outbox.acked[slices.Index(n.view.self.Backups, from)] = number
	n.release(slices.Min(n.outbox.acked))
}

// release lets go of the answers and ghosts of the batches up to a number.
func (n *Node) release(upTo uint64) {
	o := &n.outbox
	released := 0
	for ; released < len(o.batches) && o.batches[released].number <= upTo; released++ {
		b := o.batches[released]
		if len(o.rooms) < maxRooms {
			o.rooms = append(o.rooms, reuse(n, b.changes))
		}
		n.locks.Acknowledged(b.mark)
		n.locks.Synced(b.mark)
		for range b.answers {
			o.start++
			held := &o.answers[o.start-1]
			n.deliver(held.to, &held.answer, held.result)
		}
	}
	o.batches = slices.Delete(o.batches, 0, released)
	if o.start > len(o.answers)/2 {
		o.answers = slices.Delete(o.answers, 0, o.start)
		o.start, o.sealed = 0, o.sealed-o.start
	}
}

// takeAnswers empties the outbox of answers, and returns them.
func (o *outbox) takeAnswers() []heldAnswer {
	taken := o.answers[o.start:]
	o.answers, o.start, o.sealed = nil, 0, 0
	for i := range o.batches {
		o.batches[i].answers = 0
	}
	return taken
}

func (o *outbox) oldestUnacknowledged(now wire.Instant) wire.Instant {
	if len(o.batches) == 0 {
		return now
	}
	return o.batches[0].at
}

// checkAcks gives up on the view if a backup whose link still works has stopped
// keeping up, and names it so that the next view leaves it out.
func (n *Node) checkAcks() {
	o := &n.outbox
	if !n.view.serving || len(o.batches) == 0 || n.ticks-o.batches[0].tick <= n.Timing.ticks(n.Timing.SlowAck) {
		return
	}
	n.breakView()
	for i, backup := range n.view.self.Backups {
		if o.acked[i] < o.batches[0].number {
			n.status.Slow = append(n.status.Slow, backup)
		}
	}
}
