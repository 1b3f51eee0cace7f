package journalfile

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
)

const (
	fileName      = "journal"
	successorName = "journal.next"
	imageChanges  = 4096
)

// Open loads the journal in a directory, or starts one, and logs any reason to
// doubt it. It returns the copies that it found, and the size of the file.
// onProgress is called whenever File.Progress has changed.
func Open(path string, log *slog.Logger, onProgress func()) (f *File, store *journal.Store, size int64, err error) {
	dir, err := os.OpenRoot(path)
	if err != nil {
		return nil, nil, 0, err
	}
	store, trust, err := load(dir)
	switch {
	case errors.Is(err, journal.ErrUnusable):
		log.Warn("this node's copy of the sessions cannot be used, so it starts without one", "why", err)
		store, err = new(journal.Store), nil
	case trust == journal.SyncedOnly:
		log.Warn("the journal was not synced when the machine or its volume went down, so it counts only for durable sessions; the others are taken from another node if one has them")
	case trust == journal.Restored:
		log.Warn("the journal was copied or changed since this node wrote it, and may be old; the sessions are taken from another node if one has them")
	}
	f = newFile(dir, onProgress)
	if err == nil {
		// The file that this one replaces may end as a clean stop does, and must
		// not come back after a loss of power.
		size, err = f.rewrite(store)
	}
	if err != nil {
		f.giveUp()
		return nil, nil, 0, errors.Join(fmt.Errorf("the journal in %s: %w", path, err), dir.Close())
	}
	f.running.Go(f.writeAll)
	f.running.Go(f.syncAll)
	return f, store, size, nil
}

// Distrust marks the journal in a directory as restored from a backup. No node
// may be running there.
func Distrust(path string) error {
	dir, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	store, _, err := load(dir)
	if errors.Is(err, journal.ErrUnusable) {
		return nil
	} else if err != nil {
		return err
	}
	store.Doubt(journal.Restored)
	f := newFile(dir, nil)
	defer f.giveUp()
	_, err = f.rewrite(store)
	return err
}

func load(dir *os.Root) (*journal.Store, journal.Trust, error) {
	file, err := dir.Open(fileName)
	if errors.Is(err, fs.ErrNotExist) {
		return new(journal.Store), journal.Whole, nil
	} else if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	found, err := examine(file)
	if err != nil {
		return nil, 0, err
	}
	return journal.Read(file, found)
}

// rewrite replaces the file with all that store has.
func (f *File) rewrite(store *journal.Store) (size int64, err error) {
	successor, err := f.startSuccessor()
	var frames []byte
	for image := store.Image(imageChanges); err == nil && !image.Done(); {
		frames = image.Append(frames[:0])
		size += int64(len(frames))
		_, err = successor.Write(frames)
	}
	if err != nil {
		return 0, err
	}
	return size, f.replace(successor)
}

func now() wire.Instant { return wire.At(time.Now()) }
