package journal

import (
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

// Log turns the records of a Store into jobs for the disk.
//
// It also keeps the file short. Once the file has grown, the Log starts a
// successor, and fills it from the store a little with each job. The successor
// also gets every record written meanwhile, so nothing has to wait for it. When it
// is full, it replaces the file. The same mends a file after a failed write.
type Log struct {
	store  *Store
	limits LogLimits

	size, compactAt int64 // of the file
	image           *Image
	imageSize       int64 // of the successor
	replacing       bool  // the successor is full, and the disk has yet to say that it is in place

	jobs     uint64
	progress Progress
	mendAt   wire.Instant

	records, fill []byte // memory for the next job
}

// LogLimits are the sizes that a Log works with.
type LogLimits struct {
	// CompactAt is the least size at which a file is compacted. It must also have
	// compactGrowth times what it had after the last time.
	CompactAt int64
	// FillChanges is how many changes go in one record of a Fill.
	FillChanges int
}

const (
	compactGrowth = 3
	maxKeptBuffer = 1 << 20
	mendEvery     = wire.Duration(time.Second)
)

// Job is work for the disk, to be done in the order of its fields.
type Job struct {
	Number uint64 // counts from 1
	// Abandon gives up the successor.
	Abandon bool
	// Records go to the file, and to the successor if there is one. They take the
	// journal to Position.
	Records  []byte
	Position uint64
	// Start begins a new successor, with only a head.
	Start bool
	// Fill goes to the successor alone.
	Fill []byte
	// Sync asks for the file to be synced. Replace asks for the successor to be
	// synced and put in the file's place. Later jobs need not wait for either.
	Sync, Replace bool
	// CanWait tells that nothing depends on the job until some packet has arrived.
	CanWait bool
}

// Progress is how far the disk has come. Its numbers never fall.
type Progress struct {
	Jobs            uint64 // the latest whose writes were tried
	Written, Synced uint64 // positions
	Replaced        uint64 // how many successors have been put in place
	// A failure gives up both the file and the successor. Err is the latest, until
	// a new successor has been put in place.
	Failures uint64
	Err      error
}

// NewLog goes on with a file of some size, which has all that is in store.
func NewLog(store *Store, size int64, limits LogLimits) *Log {
	return &Log{store: store, limits: limits, size: size, compactAt: max(limits.CompactAt, compactGrowth*size)}
}

// Observe takes the latest progress of the disk.
func (l *Log) Observe(p Progress, now wire.Instant) {
	if p.Replaced > l.progress.Replaced {
		l.replacing, l.size, l.compactAt = false, l.imageSize, max(l.limits.CompactAt, compactGrowth*l.imageSize)
	}
	if p.Failures > l.progress.Failures {
		l.replacing, l.image, l.mendAt = false, nil, now.Add(mendEvery)
	}
	l.progress = p
}

// Next returns the job for some records that the store has already applied, and
// reports whether there is anything to do. The job is valid until the next call.
func (l *Log) Next(records []Record, position uint64, sync bool, now wire.Instant) (Job, bool) {
	job := Job{Records: l.records[:0], Position: position, Sync: sync, Fill: l.fill[:0]}
	steady := true
	for i := range records {
		job.Records = appendRecord(job.Records, &records[i])
		steady = steady && records[i].Kind == Append && l.store.Copy(records[i].Copy) != nil
	}
	l.size += int64(len(job.Records))
	l.imageSize += int64(len(job.Records))
	failed := l.progress.Err != nil
	switch {
	case !steady:
		// The set of copies is changing, and grants may be waiting for that. A file
		// that is long because of it has just as much to keep.
		l.compactAt += compactGrowth * int64(len(job.Records))
		job.Abandon, l.image = l.image != nil, nil
	case l.image != nil && (len(records) > 0 || l.progress.Jobs == l.jobs):
		l.continueSuccessor(&job)
	case l.image == nil && !l.replacing && (failed && now >= l.mendAt || !failed && len(records) > 0 && l.size >= l.compactAt):
		job.Start, l.image, l.imageSize = true, l.store.Image(l.limits.FillChanges), 0
		l.continueSuccessor(&job)
	}
	l.records, l.fill = kept(job.Records), kept(job.Fill)
	if len(job.Records) == 0 && len(job.Fill) == 0 && !job.Sync && !job.Replace {
		return Job{}, false
	}
	l.jobs++
	job.Number = l.jobs
	return job, true
}

// continueSuccessor adds more to the successor than the job adds to the file, so
// that it is full before the file has doubled.
func (l *Log) continueSuccessor(job *Job) {
	for len(job.Fill) <= len(job.Records) && !l.image.Done() {
		job.Fill = l.image.Append(job.Fill)
	}
	l.imageSize += int64(len(job.Fill))
	if l.image.Done() {
		job.Replace, l.replacing, l.image = true, true, nil
	}
}

func kept(buffer []byte) []byte {
	if cap(buffer) > maxKeptBuffer {
		return nil
	}
	return buffer
}

// Image reads a whole store as the frames of a new file. The store's copies may
// be appended to meanwhile, provided that the file is given those records too.
type Image struct {
	size    int
	begins  []Record
	fills   []*Fill
	changes []lockmgr.Change
}

// Image begins to read s, in records of about size changes.
func (s *Store) Image(size int) *Image {
	image := &Image{size: size}
	for _, id := range s.IDs() {
		c := s.copies[id]
		image.begins = append(image.begins, Record{Kind: Begin, Copy: id, Trust: c.trust})
		image.fills = append(image.fills, c.Fill(id))
	}
	return image
}

// Done reports whether all of the store has been read.
func (i *Image) Done() bool { return len(i.fills) == 0 }

// Append appends the next few frames.
func (i *Image) Append(b []byte) []byte {
	for j := range i.begins {
		b = appendRecord(b, &i.begins[j])
	}
	fill := i.fills[0]
	record := fill.Next(i.changes[:0], i.size)
	b = appendRecord(b, &record)
	i.begins, i.changes = nil, record.Changes
	if fill.Done() {
		i.fills = i.fills[1:]
		if fill.source.complete {
			b = appendRecord(b, &Record{Kind: Complete, Copy: record.Copy})
		}
	}
	return b
}
