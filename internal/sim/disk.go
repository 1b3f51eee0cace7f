package sim

import (
	"bytes"
	"errors"
	"slices"
	"strconv"

	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/internal/sim/sched"
)

// disk is a machine's journal file, byte for byte, as package journalfile keeps it.
type disk struct {
	file   *file // nil if there is none
	backup *file
	cache  int // counts the losses of power
	files  int // counts the files made

	full, stalled, syncStalled bool

	// The latest view when the file last lost its tail, and when it last lost more.
	tailLostIn, lostIn uint64
}

type file struct {
	id     int
	data   []byte
	synced int
}

var errDiskFull = errors.New("no space left on device")

func (d *disk) provenance(f *file) journal.Provenance {
	return journal.Provenance{Cache: strconv.Itoa(d.cache), File: strconv.Itoa(f.id)}
}

func (d *disk) create() *file {
	d.files++
	f := &file{id: d.files}
	f.data = journal.AppendHead(nil, d.provenance(f))
	return f
}

// load reads the file, and writes it anew, as a node does when it starts.
func (d *disk) load(fillChanges int) (store *journal.Store, size int64) {
	store = new(journal.Store)
	if d.file != nil {
		if read, _, err := journal.Read(bytes.NewReader(d.file.data), journal.Found{Provenance: d.provenance(d.file)}); err == nil {
			store = read
		}
	}
	d.file = d.create()
	for image := store.Image(fillChanges); !image.Done(); {
		d.file.data = image.Append(d.file.data)
	}
	d.file.synced = len(d.file.data)
	return store, int64(len(d.file.data))
}

// cutPower keeps some of what was not synced, and may leave rubbish after it.
func (d *disk) cutPower(s *sched.Scheduler, view uint64, jitter bool) {
	d.cache, d.tailLostIn = d.cache+1, view
	if f := d.file; f != nil && jitter {
		f.data = append(f.data[:f.synced+s.IntN(len(f.data)-f.synced+1)], make([]byte, sched.Pick(s, 0, 0, 40))...)
		f.synced = len(f.data)
	} else if f != nil {
		f.data = f.data[:f.synced]
	}
}

func (d *disk) takeBackup() {
	if d.file != nil {
		d.backup = &file{id: d.file.id, data: slices.Clone(d.file.data)}
	}
}

// restore puts a copy of the backup in the file's place.
func (d *disk) restore() {
	if d.backup != nil {
		d.files++
		d.file = &file{d.files, slices.Clone(d.backup.data), len(d.backup.data)}
	}
}

// writer does one process's jobs on its machine's disk.
type writer struct {
	*process
	jobs     []journal.Job
	writing  bool
	progress journal.Progress
	position uint64

	failed    bool
	successor *file
	replacing *file // the successor, once it is full
	syncDue   bool
	syncing   bool
	doomed    bool // to crash in the middle of its next write
}

func (w *writer) queue(job journal.Job) {
	job.Records, job.Fill = slices.Clone(job.Records), slices.Clone(job.Fill)
	w.jobs = append(w.jobs, job)
	w.resume()
}

// resume begins whatever the disk can do now.
func (w *writer) resume() {
	if len(w.jobs) > 0 && !w.writing {
		w.writing = true
		w.After(w.vary(w.setup.Write), w.writeAll)
	}
	if w.syncDue && !w.syncing && !w.disk.stalled && !w.disk.syncStalled {
		w.sync()
	}
}

func (w *writer) writeAll() {
	w.writing = false
	if !w.running() || w.disk.stalled {
		return
	}
	for i := 0; i < len(w.jobs) && w.alive(); i++ {
		w.write(&w.jobs[i])
	}
	w.jobs = w.jobs[:0]
	w.report()
}

func (w *writer) write(job *journal.Job) {
	w.progress.Jobs, w.position = job.Number, job.Position
	if job.Abandon {
		w.successor = nil
	}
	if w.disk.full && (!w.failed || job.Start || w.successor != nil) || w.doomed && len(job.Records) > 0 {
		w.tear(job.Records)
		return
	}
	if !w.failed {
		w.disk.file.data, w.progress.Written = append(w.disk.file.data, job.Records...), job.Position
	}
	if w.successor != nil {
		w.successor.data = append(w.successor.data, job.Records...)
	}
	if job.Start {
		w.successor, w.replacing = w.disk.create(), nil
	}
	if w.successor != nil {
		w.successor.data = append(w.successor.data, job.Fill...)
	}
	if job.Replace {
		w.replacing = w.successor
	}
	w.syncDue = w.syncDue || job.Sync || job.Replace
}

// tear writes only some bytes, and then fails or crashes.
func (w *writer) tear(records []byte) {
	if !w.failed && len(records) > 0 {
		w.disk.file.data = append(w.disk.file.data, records[:w.IntN(len(records))]...)
	}
	w.failed, w.successor, w.replacing, w.progress.Err = true, nil, nil, errDiskFull
	w.progress.Failures++
	if w.doomed {
		w.crash(w.machine)
	}
}

// sync makes safe what has been written when it begins, while writing goes on.
func (w *writer) sync() {
	target, position := w.disk.file, w.position
	if w.replacing != nil {
		target, w.replacing = w.replacing, nil
	}
	length := len(target.data)
	w.syncDue, w.syncing = false, true
	w.After(w.vary(w.setup.Sync), func() {
		w.syncing = false
		switch {
		case !w.alive():
			return
		case target == w.successor:
			w.disk.file, w.successor, w.failed = target, nil, false
			w.progress.Written, w.progress.Err = w.position, nil
			w.progress.Replaced++
			w.counts.Compactions++
		}
		if target == w.disk.file && !w.failed {
			target.synced, w.progress.Synced = length, position
		}
		w.report()
	})
}

func (w *writer) report() {
	if w.alive() {
		w.post(func() { w.node.Persisted(w.progress) })
		w.resume()
	}
}

// close ends the file as a clean stop does.
func (w *writer) close() {
	if w.disk.stalled || w.disk.syncStalled {
		return
	}
	w.writeAll()
	if f := w.disk.file; w.alive() && !w.failed && !w.disk.full {
		f.data = journal.AppendCleanStop(f.data)
		f.synced = len(f.data)
	}
}

// eachRecord reads the records of a job.
func (c *Cluster) eachRecord(frames []byte, read func(*journal.Record)) {
	const header = 12
	for len(frames) > 0 {
		var record journal.Record
		rest, err := record.UnmarshalMsg(frames[header:])
		if err != nil {
			c.broke(check.RuleInvariant, "a record cannot be read: %v", err)
			return
		}
		read(&record)
		frames = rest
	}
}
