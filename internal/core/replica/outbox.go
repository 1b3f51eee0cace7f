package replica

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/lockmgr"
)

// Outbox delays a home's answers until the journal behind them is safe.
//
// A flush seals the changes and answers since the last one into a batch. The
// answers leave once the batch is in this node's file and every backup has
// acknowledged it. That holds even for a batch with no changes, such as a renewal's.
// Backups stop acknowledging a view once it ends, so a node that was voted out can
// neither grant nor renew, nor show what it thinks is held, however wrong its clock is.
//
// The answers of durable sessions also wait until their changes are synced on all
// those nodes. They step aside meanwhile, so that other answers do not wait too.
type Outbox struct {
	cluster *cluster.State
	timing  *cluster.Timing
	disk    *Disk
	ghosts  Ghosts
	deliver func(*Answer)

	open     *batch   // not yet sealed
	sealed   []*batch // not yet acknowledged, oldest first
	unsynced []*batch // acknowledged, with only their durable answers left
	spare    []*batch

	last     batch  // the numbers of the one last sealed
	lastSync placed // the latest batch that asked for a sync
	acks     []ack  // by backup
	near     bool   // some batch of this view was acknowledged within Timing.Near
}

// Ghosts is the lock manager, which keeps a delivered key from others until the
// release is safe.
type Ghosts interface {
	Mark() lockmgr.Mark
	GhostsAwaited() bool
	Acknowledged(lockmgr.Mark)
	Synced(lockmgr.Mark)
}

// Answer ends a call or a query.
type Answer struct {
	To lockmgr.Caller
	wire.Answer
	Result  *protocol.Result
	Durable bool
}

type batch struct {
	placed
	changes  []lockmgr.Change
	receipts []uint64
	settled  uint64
	sync     bool // it changes a durable session
	answers  []Answer

	// While it is open.
	early   []int        // the answers of which a provisional copy may yet go ahead
	awaited bool         // it has any other answer
	sealBy  wire.Instant // 0 until a flush has left something in it

	needs placed // the latest batch up to this one that asked for a sync
	mark  lockmgr.Mark
	at    wire.Instant
	tick  uint64
}

type ack struct{ written, synced uint64 }

const (
	maxSpareBatches = 8
	// fullBatch is how many changes and answers are worth a trip by themselves.
	fullBatch = 512
)

// NewOutbox returns an empty Outbox, which hands deliver each answer when it is safe.
func NewOutbox(c *cluster.State, timing *cluster.Timing, disk *Disk, ghosts Ghosts, deliver func(*Answer)) *Outbox {
	return &Outbox{cluster: c, timing: timing, disk: disk, ghosts: ghosts, deliver: deliver, open: new(batch)}
}

// Change adds a change to the open batch.
func (o *Outbox) Change(change lockmgr.Change, durable bool) {
	o.open.changes = append(o.open.changes, change)
	o.open.sync = o.open.sync || durable //plant:skip durable-change-not-synced
}

// Answer adds an answer to the open batch.
func (o *Outbox) Answer(answer Answer) {
	b := o.open
	if answer.Provisional {
		answer.Provisional, b.early = false, append(b.early, len(b.answers))
	} else {
		b.awaited = true
	}
	b.answers = append(b.answers, answer)
}

// Receipt records that a verdict has been carried out, and that the receipts up to
// settled are needed no more.
func (o *Outbox) Receipt(verdict, settled uint64) {
	o.open.receipts, o.open.settled = append(o.open.receipts, verdict), max(o.open.settled, settled)
}

// HasReceipt reports whether a verdict has been carried out here or on an adopted home.
func (o *Outbox) HasReceipt(verdict uint64) bool {
	journalled := o.disk.Store.Copy(o.copyID()).HasReceipt(verdict) //plant:false receipts-forgotten
	return journalled || slices.Contains(o.open.receipts, verdict)
}

func (o *Outbox) copyID() journal.CopyID {
	return journal.CopyID{View: o.cluster.View(), Home: o.cluster.ID}
}

// isDue reports whether the open batch is worth the messages and writes that it costs,
// which are far more than its changes cost. One that nobody waits for, such as an early
// close or the opening of a session that has to queue, lingers to go with the next.
func (o *Outbox) isDue() bool {
	b := o.open
	switch {
	case len(b.changes)+len(b.answers) >= fullBatch:
		return true
	case o.waitsForItsTurn():
		return false
	case b.awaited, b.mark != o.last.mark && (!o.near || o.ghosts.GhostsAwaited()):
		return true
	}
	return b.sealBy != 0 && o.cluster.Now >= b.sealBy
}

// waitsForItsTurn reports whether a batch is on its way to near backups, and so will be
// back in a moment.
func (o *Outbox) waitsForItsTurn() bool { return o.near && len(o.sealed) > 0 }

func (o *Outbox) isEmpty() bool {
	return len(o.open.changes) == 0 && len(o.open.answers) == 0 && o.open.mark == o.last.mark
}

// Seal ends the open batch if it is due, and sends it to the backups. It returns the
// batch's record, and reports whether it did.
func (o *Outbox) Seal() (journal.Record, bool) {
	c, b := o.cluster, o.open
	b.mark = o.ghosts.Mark()
	due := c.Serving && o.isDue()
	if !due || !o.near {
		o.answerEarly()
	}
	if !due {
		if b.sealBy == 0 && !o.isEmpty() {
			b.sealBy = c.Now.Add(o.timing.Linger)
		}
		return journal.Record{}, false
	}
	b.placed, b.at, b.tick = placed{o.last.batch + 1, o.last.position}, c.Now, c.Ticks
	record := journal.Record{Kind: journal.Append, Copy: o.copyID(), Changes: b.changes, Receipts: b.receipts, Settled: b.settled, Batch: b.batch}
	if !record.Empty() {
		o.disk.Keep(record)
		b.position = o.disk.Position() //plant:skip answer-before-the-write
	}
	if b.sync {
		o.disk.Sync()
		o.lastSync = b.placed
	}
	for _, backup := range c.Self.Backups {
		c.Links.Send(backup, protocol.Message{Kind: protocol.KindAppend, View: c.View(), Record: record, Sync: b.sync})
	}
	b.needs, o.last = o.lastSync, batch{placed: b.placed, mark: b.mark}
	o.sealed, o.open = append(o.sealed, b), o.newBatch()
	return record, true
}

// answerEarly sends the provisional answers. It is not worth it if the real ones will
// follow in a moment.
func (o *Outbox) answerEarly() {
	b := o.open
	for _, i := range b.early {
		ahead := b.answers[i]
		ahead.Provisional = true
		o.deliver(&ahead)
	}
	b.early = b.early[:0]
}

// Deadline returns when Seal may next have something to do.
func (o *Outbox) Deadline() wire.Instant {
	if o.open.sealBy == 0 || !o.cluster.Serving || o.waitsForItsTurn() {
		return lockmgr.Never
	}
	return o.open.sealBy
}

func (o *Outbox) newBatch() *batch {
	if len(o.spare) == 0 {
		return new(batch)
	}
	b := o.spare[len(o.spare)-1]
	o.spare = o.spare[:len(o.spare)-1]
	return b
}

// Acknowledged takes a backup's word on how far it has come.
func (o *Outbox) Acknowledged(backup wire.NodeID, written, synced uint64) {
	o.acks[slices.Index(o.cluster.Self.Backups, backup)] = ack{written, synced}
	o.DeliverSafe()
}

// DeliverSafe delivers the answers that have become safe, lifts their batches' ghosts,
// and reports whether there were any such batches.
func (o *Outbox) DeliverSafe() (delivered bool) {
	for o.cluster.Serving && len(o.sealed) > 0 && o.isWritten(o.sealed[0]) {
		b := o.sealed[0]
		o.sealed, delivered = slices.Delete(o.sealed, 0, 1), true
		o.near = o.near || o.cluster.Now.Sub(b.at) < o.timing.Near
		o.ghosts.Acknowledged(b.mark)
		b.answers = o.deliverShort(b.answers)
		o.unsynced = append(o.unsynced, b)
	}
	done := 0
	for ; o.cluster.Serving && done < len(o.unsynced) && o.isSynced(o.unsynced[done].needs); done++ {
		b := o.unsynced[done]
		o.ghosts.Synced(b.mark)
		for i := range b.answers {
			o.deliver(&b.answers[i])
		}
		o.recycle(b)
	}
	o.unsynced = slices.Delete(o.unsynced, 0, done)
	return delivered || done > 0
}

// deliverShort delivers the answers that need no sync, and returns the others.
func (o *Outbox) deliverShort(answers []Answer) []Answer {
	durable := answers[:0]
	for i := range answers {
		if answers[i].Durable { //plant:false durable-answer-before-the-sync
			durable = append(durable, answers[i])
		} else {
			o.deliver(&answers[i])
		}
	}
	clear(answers[len(durable):])
	return durable
}

func (o *Outbox) isWritten(b *batch) bool {
	unacknowledged := slices.ContainsFunc(o.acks, func(a ack) bool { return a.written < b.batch }) //plant:false answer-before-the-backups
	return o.disk.Written(b.position) && !unacknowledged
}

func (o *Outbox) isSynced(b placed) bool {
	return o.disk.Synced(b.position) && !slices.ContainsFunc(o.acks, func(a ack) bool { return a.synced < b.batch })
}

// recycle keeps a batch's memory. A batch with changes is delivered only after the
// flush that sealed it, so nothing reads those any more.
func (o *Outbox) recycle(b *batch) {
	if len(o.spare) < maxSpareBatches {
		*b = batch{early: b.early[:0], changes: protocol.Emptied(b.changes, protocol.MaxKept), answers: protocol.Emptied(b.answers, protocol.MaxKept)}
		o.spare = append(o.spare, b)
	}
}

// Slow returns the nodes that have kept the oldest batch waiting for more than so
// many ticks. This node can be among them.
func (o *Outbox) Slow(ticks uint64) (slow []wire.NodeID) {
	c := o.cluster
	var written, synced placed
	if !c.Serving {
		return nil
	}
	if len(o.sealed) > 0 && c.Ticks-o.sealed[0].tick > ticks {
		written = o.sealed[0].placed
	}
	if len(o.unsynced) > 0 && c.Ticks-o.unsynced[0].tick > ticks {
		synced = o.unsynced[0].needs
	}
	if !o.disk.Written(written.position) || !o.disk.Synced(synced.position) {
		slow = append(slow, c.ID)
	}
	for i, a := range o.acks {
		if a.written < written.batch || a.synced < synced.batch {
			slow = append(slow, c.Self.Backups[i])
		}
	}
	return slow
}

// OldestUnanswered returns when the oldest batch that still waits was sealed, or
// else the present time.
func (o *Outbox) OldestUnanswered() wire.Instant {
	if waiting := slices.Concat(o.unsynced, o.sealed); len(waiting) > 0 {
		return waiting[0].at
	}
	return o.cluster.Now
}

// Unacknowledged returns the sealed changes that some backup may lack.
func (o *Outbox) Unacknowledged() (changes []lockmgr.Change) {
	for _, b := range o.sealed {
		changes = append(changes, b.changes...) //plant:skip old-backup-misses-the-last-changes
	}
	return changes
}

// Unsealed returns the changes that are in no copy yet.
func (o *Outbox) Unsealed() []lockmgr.Change { return o.open.changes }

// TakeAnswers empties the Outbox of answers, and returns them oldest first.
func (o *Outbox) TakeAnswers() (answers []Answer) {
	for _, b := range slices.Concat(o.unsynced, o.sealed, []*batch{o.open}) {
		answers, b.answers, b.early = append(answers, b.answers...), nil, nil
	}
	return answers
}

// NewView puts all that the last view left unanswered into this one's first batch.
// The sealed changes have reached the new backups in their fills, synced if need be.
func (o *Outbox) NewView() {
	o.open.answers = o.TakeAnswers()
	o.open.awaited = len(o.open.answers) > 0
	o.sealed, o.unsynced, o.last, o.lastSync = nil, nil, batch{}, placed{}
	o.acks, o.near = make([]ack, len(o.cluster.Self.Backups)), false
}
