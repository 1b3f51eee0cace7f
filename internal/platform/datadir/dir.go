package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/lockd/lockd/api/wire"
)

// The files of a data directory.
const (
	identityFile = "identity.json"
	lockFile     = "lock"

	RaftFile     = "raft.db"       // the node's votes and its Raft log
	SnapshotsDir = "snapshots"     // Raft's snapshots
	JournalFile  = "journal"       // copies of sessions and holds
	ContactsFile = "peers.json"    // where the other nodes are
	ProgressFile = "progress.json" // how far the other nodes have come
)

// isState reports whether a file is part of the node's state. The directory may
// have files of the operator's too.
func isState(name string) bool {
	stem, _, _ := strings.Cut(name, ".")
	return stem == JournalFile || slices.Contains([]string{RaftFile, SnapshotsDir, ContactsFile, ProgressFile}, name)
}

// Why a directory cannot be opened.
var (
	ErrInUse = errors.New("is in use by another lockd process")
	ErrCopy  = errors.New("it is a copy of the directory of a running node: empty it to join as a new node")
)

// Dir is an open data directory, which no other process can open.
type Dir struct {
	ID wire.NodeID

	path string
	lock *flock.Flock

	updating sync.Mutex
	identity atomic.Pointer[Identity]
}

// Open opens the directory at path, and creates it if need be.
func Open(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	// A directory that others use, such as /tmp, or a volume that belongs to
	// root, is not ours to change. What the node puts in it is private anyway.
	if entries, err := os.ReadDir(path); err == nil && len(entries) == 0 {
		_ = os.Chmod(path, 0o700)
	}
	d := &Dir{path: path, lock: flock.New(filepath.Join(path, lockFile))}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("data directory %s %w: stop that one, or give this one its own --data-dir", path, ErrInUse)
	}
	if err := d.identify(); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", path, err), d.Close())
	}
	d.ID = d.Identity().Node
	return d, nil
}

// HasNode reports whether a node has used the directory at path.
func HasNode(path string) bool {
	return exists(filepath.Join(path, identityFile)) || exists(filepath.Join(path, RaftFile))
}

// exists counts a file that cannot be looked at, so that opening it says why.
func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Path returns the path of a file in the directory.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// ReadJSON reads what WriteJSON wrote. A missing file leaves value as it is.
func (d *Dir) ReadJSON(name string, value any) error {
	data, err := os.ReadFile(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// WriteJSON replaces a file durably: a crash leaves the old one or the new.
func (d *Dir) WriteJSON(name string, value any) error { return writeJSON(d.Path(name), value) }

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeFile(path, append(data, '\n'))
}

func writeFile(path string, data []byte) error {
	draft := path + ".new"
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return Replace(path, draft)
}

// Close lets another process open the directory.
func (d *Dir) Close() error { return d.lock.Close() }
