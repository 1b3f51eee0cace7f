package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"

	"github.com/lockd/lockd/internal/lib/rawio"
)

// File stores the records of a Store. One goroutine at a time uses the two.
type File struct {
	path  string
	boot  string
	store *Store

	file   *os.File // nil after a failed write, until Rewrite
	size   int64
	buffer []byte

	compactAt  int64
	minCompact int64
	successor  *successor
}

// successor is the file that will replace the current one. It is filled from
// the store a little after each write, and also gets every record written
// meanwhile, so compaction never holds up a grant for long.
type successor struct {
	file *os.File
	size int64
	next func() (Record, bool)
	stop func()
}

const (
	// A file is compacted when it has this many bytes, and compactGrowth times
	// what it had after the last time.
	minCompactBytes = 32 << 20
	compactGrowth   = 3
	maxKeptBuffer   = 1 << 20
)

// Open loads the journal at path, or starts one. If there was one that cannot be
// trusted, lost says why, and the store starts empty.
func Open(path string) (f *File, lost, err error) { return open(path, bootID()) }

func open(path, boot string) (f *File, lost, err error) {
	f = &File{path: path, boot: boot, minCompact: minCompactBytes}
	f.store, err = load(path, boot)
	switch {
	case errors.Is(err, errDamaged), errors.Is(err, errRebooted):
		f.store, lost = new(Store), err
	case err != nil:
		return nil, nil, fmt.Errorf("read %s: %w", path, err)
	}
	if err := f.Rewrite(); err != nil {
		return nil, nil, err
	}
	return f, lost, nil
}

func load(path, boot string) (*Store, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return new(Store), nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return read(file, boot)
}

// Store returns the copies that the file stands for.
func (f *File) Store() *Store { return f.store }

// Write appends records that the store has already applied. After an error
// nothing that depends on them may be sent, and only Rewrite mends the file.
func (f *File) Write(records []Record) error {
	if f.file == nil {
		return fs.ErrClosed
	}
	b, steady := f.buffer[:0], true
	for i := range records {
		b = appendRecord(b, &records[i])
		steady = steady && records[i].Kind == Append && f.store.Copy(records[i].Copy) != nil
	}
	if !steady {
		f.abandonSuccessor() // the set of copies is changing, and grants are waiting for that
	}
	if cap(b) <= maxKeptBuffer {
		f.buffer = b
	}
	if err := rawio.WriteFile(f.file, b); err != nil {
		f.abandonSuccessor()
		f.file.Close()
		f.file = nil
		return err
	}
	f.size += int64(len(b))
	if steady && f.size >= f.compactAt {
		if err := f.compact(b); err != nil {
			// The current file is whole, so the node can go on with it.
			f.abandonSuccessor()
			f.compactAt = f.size + f.minCompact
		}
	}
	return nil
}

// compact takes one step towards a successor. written has just been appended to
// the current file.
func (f *File) compact(written []byte) error {
	if f.successor == nil {
		return f.startSuccessor()
	}
	if err := f.successor.write(written); err != nil {
		return err
	}
	if done, err := f.successor.fill(len(written)); err != nil || !done {
		return err
	}
	return f.promote()
}

// Rewrite replaces the file with all that the store has now, durably.
func (f *File) Rewrite() error {
	f.abandonSuccessor()
	err := f.startSuccessor()
	for done := false; err == nil && !done; {
		done, err = f.successor.fill(maxKeptBuffer)
	}
	if err == nil {
		err = f.successor.file.Sync()
	}
	if err == nil {
		err = f.promote()
	}
	if err != nil {
		f.abandonSuccessor()
		return fmt.Errorf("write %s: %w", f.path, err)
	}
	// The file that this one replaces may end as a clean stop does, and must not
	// come back after a power cut.
	return syncDirectoryOf(f.path)
}

func (f *File) startSuccessor() error {
	file, err := os.OpenFile(f.path+".next", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	head := appendText([]byte(formatLine), f.boot)
	ids := f.store.IDs()
	for _, id := range ids {
		head = appendRecord(head, &Record{Kind: Begin, Copy: id})
	}
	next, stop := iter.Pull(f.store.contents(ids))
	f.successor = &successor{file: file, next: next, stop: stop}
	return f.successor.write(head)
}

// contents yields the records that fill the named copies after their Begin.
func (s *Store) contents(ids []CopyID) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for _, id := range ids {
			c := s.copies[id]
			for record := range c.Fill(id) {
				if !yield(record) {
					return
				}
			}
			if c.complete && !yield(Record{Kind: Complete, Copy: id}) {
				return
			}
		}
	}
}

// fill copies more than the given number of bytes, or all that is left.
func (s *successor) fill(bytes int) (done bool, err error) {
	var b []byte
	for len(b) <= bytes && !done {
		record, more := s.next()
		if done = !more; more {
			b = appendRecord(b, &record)
		}
	}
	return done, s.write(b)
}

func (s *successor) write(b []byte) error {
	s.size += int64(len(b))
	_, err := s.file.Write(b)
	return err
}

func (f *File) promote() error {
	file, err := replace(f.file, f.successor.file, f.path)
	if f.file = file; err != nil {
		return err
	}
	f.size = f.successor.size
	f.compactAt = max(f.minCompact, compactGrowth*f.size)
	f.successor = nil
	return nil
}

func (f *File) abandonSuccessor() {
	if s := f.successor; s != nil {
		s.stop()
		s.file.Close()
		os.Remove(s.file.Name())
		f.successor = nil
	}
}

// Close syncs the file and marks the stop as clean, so that the file still
// counts after the machine restarts.
func (f *File) Close() error {
	f.abandonSuccessor()
	if f.file == nil {
		return nil
	}
	file := f.file
	f.file = nil
	err := file.Sync()
	if err == nil {
		_, err = file.Write(appendText(nil, ""))
	}
	return errors.Join(err, file.Sync(), syncDirectoryOf(f.path), file.Close())
}
