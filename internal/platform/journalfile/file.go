package journalfile

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
)

// File is an open journal.
type File struct {
	dir          *os.Root
	onProgress   func()
	writeDue     chan struct{}
	syncDue      chan struct{}
	running      sync.WaitGroup
	due, closing atomic.Bool

	// writing is held by the one goroutine that is doing jobs.
	writing sync.Mutex
	// naming is held while a successor is made or renamed, so that the name is
	// never taken from one that is only partly written.
	naming sync.Mutex

	mu        sync.Mutex // is never held during I/O
	queue     []journal.Job
	spare     []journal.Job // with the memory of jobs that are done
	current   *os.File      // nil after a failure
	successor *os.File
	full      *os.File // the successor, once it is to replace current
	position  uint64   // of the latest job that was tried
	progress  journal.Progress
}

const maxKeptBuffer = 1 << 20

func newFile(dir *os.Root, onProgress func()) *File {
	return &File{
		dir: dir, onProgress: onProgress,
		writeDue: make(chan struct{}, 1), syncDue: make(chan struct{}, 1),
	}
}

// Queue takes a copy of a job. It is done by the next Flush or Work.
func (f *File) Queue(job *journal.Job) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// Jobs that only append share one write.
	if last := len(f.queue) - 1; last < 0 || job.Abandon || touchesSuccessor(&f.queue[last]) {
		var memory []byte
		if len(f.queue) == 0 && cap(f.queue) > 0 {
			memory = f.queue[:1][0].Records[:0]
		}
		f.queue = append(f.queue, journal.Job{Abandon: job.Abandon, Records: journal.AppendStamp(memory, 0)})
	}
	f.due.Store(true)
	q := &f.queue[len(f.queue)-1]
	q.Number, q.Position, q.Records = job.Number, job.Position, append(q.Records, job.Records...)
	q.Start, q.Fill, q.Sync, q.Replace = job.Start, append(q.Fill, job.Fill...), q.Sync || job.Sync, job.Replace
}

func touchesSuccessor(job *journal.Job) bool { return job.Start || len(job.Fill) > 0 || job.Replace }

// Flush has the queued jobs done. It does not wait for that.
func (f *File) Flush() { signal(f.writeDue) }

func signal(due chan<- struct{}) {
	select {
	case due <- struct{}{}:
	default:
	}
}

// Progress returns how far the jobs have come.
func (f *File) Progress() journal.Progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.progress
}

func (f *File) writeAll() {
	for closing := false; !closing; {
		<-f.writeDue
		closing = f.closing.Load()
		f.writing.Lock()
		f.writeQueued()
	}
}

// Due reports whether any job is queued.
func (f *File) Due() bool { return f.due.Load() }

// Work does the queued jobs on the caller's goroutine, which may then block for as
// long as the disk does. If another is already writing, it is Flush.
func (f *File) Work() {
	free := f.writing.TryLock()
	if !free {
		f.Flush()
		return
	}
	f.writeQueued()
}

// writeQueued is called with writing held, and releases it.
func (f *File) writeQueued() {
	f.mu.Lock()
	jobs := f.queue
	f.queue, f.spare = f.spare[:0], jobs
	f.due.Store(false)
	f.mu.Unlock()
	for i := range jobs {
		f.write(&jobs[i])
		if i > 0 || cap(jobs[i].Records) > maxKeptBuffer {
			jobs[i].Records = nil
		}
		jobs[i].Fill = nil
	}
	f.writing.Unlock()
	if len(jobs) > 0 {
		f.onProgress()
	}
}

func (f *File) write(job *journal.Job) {
	f.mu.Lock()
	if job.Abandon {
		discard(&f.successor) // starting the next one removes it
	}
	current, successor := f.current, f.successor
	f.mu.Unlock()

	err := errors.Join(appendStamped(current, job.Records), appendStamped(successor, job.Records))
	if err == nil && job.Start {
		successor, err = f.startSuccessor()
	}
	if err == nil && successor != nil && len(job.Fill) > 0 {
		_, err = successor.Write(job.Fill)
	}
	if err != nil {
		f.fail(err)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.progress.Jobs, f.position = job.Number, job.Position
	if f.current != nil {
		f.progress.Written = job.Position
	}
	if job.Replace {
		f.full = f.successor
	}
	if job.Sync || job.Replace {
		signal(f.syncDue)
	}
}

// appendStamped writes frames that begin with room for a stamp.
//
// A file that was changed later than its last stamp says is taken for one that
// somebody else has written to. So a slow write is followed by another stamp, which is
// dated ahead in case that is just as slow, until one is in time.
func appendStamped(file *os.File, frames []byte) error {
	if file == nil {
		return nil
	}
	began := now()
	journal.AppendStamp(frames[:0], began)
	_, err := file.Write(frames)
	for stamp := began; err == nil && now().Sub(stamp) >= journal.StampSlack; {
		stamp = began.Add(3 * now().Sub(began))
		_, err = file.Write(journal.AppendStamp(nil, stamp))
	}
	if errors.Is(err, os.ErrClosed) {
		return nil // it has just been replaced or given up
	}
	return err
}

func (f *File) startSuccessor() (*os.File, error) {
	f.naming.Lock()
	defer f.naming.Unlock()
	if err := f.dir.RemoveAll(successorName); err != nil {
		return nil, err
	}
	file, err := f.dir.OpenFile(successorName, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	discard(&f.successor)
	f.successor, f.full = file, nil
	f.mu.Unlock()
	found, err := examine(file)
	if err == nil {
		_, err = file.Write(journal.AppendHead(nil, found.Provenance))
	}
	return file, err
}

func (f *File) syncAll() {
	for !f.closing.Load() {
		<-f.syncDue
		f.mu.Lock()
		current, full, position := f.current, f.full, f.position
		f.full = nil
		f.mu.Unlock()
		var err error
		switch {
		case full != nil:
			err = f.replace(full)
		case current != nil:
			err = current.Sync()
		}
		if err != nil {
			f.fail(err)
		}
		f.mu.Lock()
		if f.current != nil && (f.current == current || f.current == full) {
			f.progress.Synced = position
		}
		f.mu.Unlock()
		f.onProgress()
	}
}

// replace puts a full successor in the file's place. Writes go to both meanwhile.
func (f *File) replace(full *os.File) error {
	if err := full.Sync(); err != nil {
		return err
	}
	f.naming.Lock()
	defer f.naming.Unlock()
	f.mu.Lock()
	wanted := f.successor == full
	f.mu.Unlock()
	if !wanted {
		return os.ErrClosed
	}
	// Renaming changes a file too, so the stamp before it is dated ahead.
	_, err := full.Write(journal.AppendStamp(nil, now().Add(wire.Duration(time.Second))))
	if err == nil {
		err = f.dir.Rename(successorName, fileName)
	}
	if err == nil {
		err = errors.Join(appendStamped(full, journal.AppendStamp(nil, 0)), f.syncDirectory())
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && f.successor == full {
		discard(&f.current)
		f.current, f.successor = full, nil
		f.progress.Written, f.progress.Err = f.position, nil
		f.progress.Replaced++
	}
	return err
}

func (f *File) syncDirectory() error {
	if runtime.GOOS == "windows" {
		return nil // which cannot
	}
	dir, err := f.dir.Open(".")
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// fail stops all writing until a new successor is started. After a failed write or
// sync, nothing is known of what a file holds at its end.
func (f *File) fail(err error) {
	f.giveUp()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.progress.Err = err
	f.progress.Failures++
}

func (f *File) giveUp() {
	f.mu.Lock()
	defer f.mu.Unlock()
	discard(&f.current)
	discard(&f.successor)
	f.full = nil
}

// discard closes a file in the background, since freeing its blocks takes a while.
func discard(file **os.File) {
	if *file != nil {
		go (*file).Close()
		*file = nil
	}
}

// Close syncs the file and marks the stop as clean, so that
// the file is still whole after the machine restarts.
func (f *File) Close() (err error) {
	f.closing.Store(true)
	f.Flush()
	signal(f.syncDue)
	f.running.Wait()
	f.writing.Lock()
	defer f.writing.Unlock()
	f.mu.Lock()
	file := f.current
	f.current = nil
	f.mu.Unlock()
	if file != nil {
		err = file.Sync()
		if err == nil {
			_, err = file.Write(journal.AppendCleanStop(nil))
		}
		err = errors.Join(err, file.Sync(), file.Close())
	}
	f.giveUp()
	return errors.Join(err, f.dir.RemoveAll(successorName), f.dir.Close())
}
