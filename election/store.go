package election

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/lockd/lockd/internal/platform/datadir"
)

const (
	// maxFileBytes is the size above which Raft's file is rewritten, once it is
	// mostly empty. bbolt uses its free pages again, but never gives them back.
	maxFileBytes = 4 * maxLogBytes
	// spareBytes must fit on a disk that was full, before it counts as mended.
	spareBytes = 4 << 20
	spareKey   = "Spare"
)

var boltOptions = &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}

// store is Raft's file: its log, and this node's votes.
type store struct {
	votes
	disk  disk
	sizes logSizes
	dir   *datadir.Dir

	savingVotes sync.Mutex // so that all who wait for one ballot share one write
	// replacing keeps readers out while the file is rewritten. Writers take
	// turns at the disk, as the rewriting does.
	replacing sync.RWMutex
	file      *raftboltdb.BoltStore
}

var _ raft.LogStore = (*store)(nil)

func openStore(dir *datadir.Dir) (*store, error) {
	s := &store{dir: dir}
	if err := s.openFile(); err != nil {
		return nil, err
	}
	if err := errors.Join(s.load(s.file), s.sizes.load(s.file)); err != nil {
		return nil, errors.Join(fmt.Errorf("read %s: %w", s.path(), err), s.file.Close())
	}
	return s, nil
}

func (s *store) path() string { return s.dir.Path(datadir.RaftFile) }

func (s *store) openFile() error {
	file, err := raftboltdb.New(raftboltdb.Options{Path: s.path(), BoltOptions: boltOptions, MsgpackUseNewTimeFormat: true})
	if err != nil {
		return fmt.Errorf("open %s: %w", s.path(), err)
	}
	s.file = file
	return nil
}

// Close saves the ballot if it can, and closes the file.
func (s *store) Close() error {
	_ = s.saveVotes() // a ballot that is not saved has had no effect
	return s.disk.write(func() error { return s.file.Close() })
}

// saveVotes returns once the ballot is on disk.
func (s *store) saveVotes() error {
	if s.isSaved() {
		return nil
	}
	s.savingVotes.Lock()
	defer s.savingVotes.Unlock()
	if s.isSaved() {
		return nil
	}
	return s.disk.write(func() error { return s.save(s.file) })
}

// probe writes to the disk only to see how that goes.
func (s *store) probe() {
	wasFull := s.disk.current().failure != nil
	_ = s.disk.write(func() error { // the disk keeps the outcome
		if !wasFull {
			return s.save(s.file)
		}
		if err := s.file.Set([]byte(spareKey), make([]byte, spareBytes)); err != nil {
			return err
		}
		return s.file.Set([]byte(spareKey), nil)
	})
}

func (s *store) changeLog(change func() error) error {
	if err := s.saveVotes(); err != nil {
		return err
	}
	return s.disk.write(change)
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	return s.changeLog(func() error {
		err := s.file.StoreLogs(entries)
		if err == nil {
			s.sizes.add(entries...)
		}
		return err
	})
}

func (s *store) DeleteRange(first, last uint64) error {
	return s.changeLog(func() error {
		err := s.file.DeleteRange(first, last)
		if err == nil {
			s.sizes.remove(first, last)
		}
		return err
	})
}

func (s *store) FirstIndex() (uint64, error) {
	s.replacing.RLock()
	defer s.replacing.RUnlock()
	return s.file.FirstIndex()
}

func (s *store) LastIndex() (uint64, error) {
	s.replacing.RLock()
	defer s.replacing.RUnlock()
	return s.file.LastIndex()
}

func (s *store) GetLog(index uint64, entry *raft.Log) error {
	s.replacing.RLock()
	defer s.replacing.RUnlock()
	return s.file.GetLog(index, entry)
}

// shrink rewrites the file if it is far larger than the log in it.
func (s *store) shrink() error {
	info, err := os.Stat(s.path())
	if _, bytes := s.sizes.total(); err != nil || info.Size() <= maxFileBytes || bytes > maxLogBytes {
		return err
	}
	return s.disk.write(func() error {
		s.replacing.Lock()
		defer s.replacing.Unlock()
		draft := s.path() + ".new"
		defer os.Remove(draft)
		err := errors.Join(s.file.Close(), compactFile(s.path(), draft))
		if err == nil {
			err = datadir.Replace(s.path(), draft)
		}
		return errors.Join(err, s.openFile())
	})
}

func compactFile(from, to string) error {
	if err := os.Remove(to); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	source, err := bbolt.Open(from, 0o600, &bbolt.Options{ReadOnly: true, Timeout: boltOptions.Timeout})
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := bbolt.Open(to, 0o600, boltOptions)
	if err != nil {
		return err
	}
	return errors.Join(bbolt.Compact(target, source, 0), target.Close())
}
