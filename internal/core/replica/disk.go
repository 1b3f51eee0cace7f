package replica

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/protocol"
)

// Disk is a node's copies, and how much of them has reached its file. Nothing
// waits for the file. Whoever needs a record to be there notes its position, which
// is how many records have been kept, and looks again after each Observe.
type Disk struct {
	Store *journal.Store

	log      *journal.Log
	records  []journal.Record // since the last flush
	position uint64
	syncTo   uint64
	syncDue  bool
	progress journal.Progress

	// The ticks for which a write, and a sync, have been waited for in vain.
	writeTicks, syncTicks uint64
}

// NewDisk goes on with a file of some size, which has all that is in store.
func NewDisk(store *journal.Store, size int64, limits journal.LogLimits) *Disk {
	return &Disk{Store: store, log: journal.NewLog(store, size, limits)}
}

// Keep applies a record to the store, and has it written.
func (d *Disk) Keep(record journal.Record) {
	if !record.Empty() {
		d.records = append(d.records, record)
		d.Store.Apply(&d.records[len(d.records)-1])
		d.position++
	}
}

// Position is that of the last record kept.
func (d *Disk) Position() uint64 { return d.position }

// Sync has all the records kept so far synced.
func (d *Disk) Sync() { d.syncTo, d.syncDue = d.position, true }

// Written reports whether the records up to a position would outlive this process.
func (d *Disk) Written(position uint64) bool { return d.progress.Written >= position }

// Synced reports whether they would outlive a loss of power.
func (d *Disk) Synced(position uint64) bool { return d.progress.Synced >= position }

// Err returns why nothing can be written just now, or nil.
func (d *Disk) Err() error { return d.progress.Err }

// Observe takes the latest progress of the file.
func (d *Disk) Observe(p journal.Progress, now wire.Instant) {
	if p.Written > d.progress.Written {
		d.writeTicks = 0
	}
	if p.Synced > d.progress.Synced {
		d.syncTicks = 0
	}
	d.progress = p
	d.log.Observe(p, now)
}

// Tick counts one period of housekeeping.
func (d *Disk) Tick() {
	if !d.Written(d.position) {
		d.writeTicks++
	}
	if !d.Synced(d.syncTo) {
		d.syncTicks++
	}
}

// Stalled reports whether the file has made no progress for more than so many ticks.
func (d *Disk) Stalled(ticks uint64) bool {
	return d.Err() == nil && max(d.writeTicks, d.syncTicks) > ticks
}

// Flush returns the file's next job, and reports whether there is one. The job is
// valid until the next flush.
func (d *Disk) Flush(c *cluster.State) (journal.Job, bool) {
	job, due := d.log.Next(d.records, d.position, d.syncDue, c.Now)
	// A home's own batches also wait for the backups' acknowledgements.
	ownBatches := !slices.ContainsFunc(d.records, func(r journal.Record) bool { return r.Kind != journal.Append || r.Copy.Home != c.ID })
	job.CanWait = ownBatches && c.Serving && len(c.Self.Backups) > 0 && !job.Sync && !job.Replace && len(job.Fill) == 0
	d.records, d.syncDue = protocol.Emptied(d.records, protocol.MaxKept), false
	return job, due
}
