package server

import (
	"context"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/lockorder"
)

// ordersPause is how often a node looks for notes to send, and inversions to announce.
const ordersPause = 100 * time.Millisecond

// asker puts queries to the members of the cluster.
type asker interface {
	ask(ctx context.Context, query protocol.Query) (*protocol.Result, error)
	gather(ctx context.Context, query protocol.Query) ([]*protocol.Result, error)
}

// Orders is a node's part in checking lock order. It has Raft commit the notes of the
// node's own sessions, and reads the book that all those commits make.
type Orders struct {
	asker   asker
	driver  *driver
	tasks   *tasks
	book    *orderBook
	onNotes func([]lockorder.Note) // may be nil
	told    lockorder.Mark         // the latest batch that onNotes was given
	wake    chan struct{}
}

// Orders returns the node's part in checking lock order.
func (n *Node) Orders() *Orders { return n.orders }

// run works until ctx ends.
func (o *Orders) run(ctx context.Context) {
	ticker := time.NewTicker(ordersPause)
	defer ticker.Stop()
	for ctx.Err() == nil {
		sent := o.sendBatch(ctx)
		o.announce()
		if sent {
			continue
		}
		select {
		case <-ticker.C:
		case <-o.wake:
		case <-ctx.Done():
		}
	}
	o.tellRest()
}

// sendBatch reports whether there was a batch, and it has been committed.
func (o *Orders) sendBatch(ctx context.Context) bool {
	batch := o.driver.nextNotes()
	if batch == nil {
		return false
	}
	o.tell(batch)
	if _, err := o.asker.ask(ctx, protocol.Query{Kind: protocol.QueryRecordNotes, Notes: batch}); err != nil {
		return false
	}
	o.driver.notesSent()
	return true
}

func (o *Orders) tell(batch *lockorder.Batch) {
	if o.onNotes != nil && batch.Mark != o.told {
		o.told = batch.Mark
		o.onNotes(batch.Notes)
	}
}

// tellRest gives onNotes what a node that has stopped never sent.
func (o *Orders) tellRest() {
	o.driver.flushNotes()
	for batch := o.driver.nextNotes(); batch != nil; batch = o.driver.nextNotes() {
		o.tell(batch)
		o.driver.notesSent()
	}
}

// announce has the leader make an event of each new inversion. The book finds them, but
// only the log decides the events, so that their ids are the same in every release.
func (o *Orders) announce() {
	for read(o.driver, func() bool { return o.driver.core.Cluster().Standing.Leading }) {
		next := o.book.firstAfter(o.tasks.machine.current().Verdicts.Announced)
		if next == nil || o.tasks.commit(entry{Command: ledger.Command{Announce: next}}) != nil {
			return
		}
		o.tasks.conclude(0)
	}
}

// await waits until the book has some marks, and reports whether it does.
func (o *Orders) await(ctx context.Context, marks ...lockorder.Mark) bool {
	select {
	case o.wake <- struct{}{}:
	default:
	}
	for {
		has, changed := o.book.has(marks)
		if has {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		case <-o.tasks.ctx.Done():
			return false
		}
	}
}

// sync waits a while for the book to have all that the members have noted so far.
func (o *Orders) sync(ctx context.Context) {
	if !read(o.driver, o.driver.core.Cluster().Working) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, syncHistoryWithin)
	defer cancel()
	results, _ := o.asker.gather(ctx, protocol.Query{Kind: protocol.QueryFlushNotes}) // without them, the book is read as it is
	var marks []lockorder.Mark
	for _, result := range results {
		marks = append(marks, result.Notes)
	}
	o.await(ctx, marks...)
}

// handOver waits a moment for the book to have the notes of a node that is about to stop.
func (o *Orders) handOver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*ordersPause)
	defer cancel()
	o.await(ctx, o.driver.flushNotes())
}

// Inversions returns those that have not been dismissed, newest first.
func (o *Orders) Inversions(ctx context.Context) []wire.Inversion {
	o.sync(ctx)
	return o.book.inversions()
}

// Count returns how many inversions this node knows of, without asking any other.
func (o *Orders) Count() int { return len(o.book.open()) }

// Dismiss ends an inversion, until other code takes the same order.
func (o *Orders) Dismiss(ctx context.Context, id string) error {
	o.sync(ctx)
	number := lockorder.ParseID(id)
	if !slices.Contains(o.book.open(), number) {
		return wire.Problemf(wire.CodeNotFound, "there is no inversion %.40q, or it has been dismissed; lockd inversions lists them", id)
	}
	mark := read(o.driver, func() lockorder.Mark {
		notebook := o.driver.core.Notebook()
		notebook.Dismiss(number)
		return notebook.Flush()
	})
	ctx, cancel := context.WithTimeout(ctx, 2*syncHistoryWithin)
	defer cancel()
	if !o.await(ctx, mark) {
		return wire.Problemf(wire.CodeUnavailable, "the cluster has no leader just now; this node will dismiss the inversion once it has")
	}
	return nil
}

func (d *driver) nextNotes() *lockorder.Batch {
	return read(d, func() *lockorder.Batch { return d.core.Notebook().Next(d.now()) })
}

func (d *driver) flushNotes() lockorder.Mark { return read(d, d.core.Notebook().Flush) }

func (d *driver) notesSent() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.core.Notebook().Sent()
}
