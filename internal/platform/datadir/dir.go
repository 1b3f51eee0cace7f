package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/gofrs/flock"

	"github.com/lockd/lockd/api/wire"
)

const (
	format       = 1
	identityFile = "identity.json"
	lockFile     = "lock"

	// RaftFile holds the node's votes and its Raft log.
	RaftFile = "raft.db"
)

// ErrInUse means that another process has the directory open.
var ErrInUse = errors.New("is in use by another lockd process")

// Dir is an open data directory, which no other process can open.
type Dir struct {
	ID wire.NodeID

	path string
	lock *flock.Flock

	mu      sync.Mutex
	cluster ClusterID
}

// ClusterID tells clusters apart. It is 0 until a node founds or meets one.
type ClusterID uint64

// NewClusterID draws an id for a cluster that founder is about to form.
func NewClusterID(founder wire.NodeID) ClusterID {
	return ClusterID(rand.Uint32())<<32 | ClusterID(founder)
}

// Founder returns the only node that may bootstrap the cluster.
func (id ClusterID) Founder() wire.NodeID { return wire.NodeID(id) }

func (id ClusterID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

type identity struct {
	Format  int         `json:"format"`
	Node    wire.NodeID `json:"node"`
	Cluster ClusterID   `json:"cluster,string"`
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
	return d, nil
}

func (d *Dir) identify() error {
	const advice = "restore it, or empty the directory to join as a new node"
	data, err := os.ReadFile(d.Path(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(d.Path(RaftFile)); err == nil {
			return fmt.Errorf("%s is missing: %s", identityFile, advice)
		}
		for d.ID == 0 {
			d.ID = wire.NodeID(rand.Uint32())
		}
		return d.WriteJSON(identityFile, identity{Format: format, Node: d.ID})
	}
	if err != nil {
		return err
	}
	var saved identity
	err = json.Unmarshal(data, &saved)
	if saved.Format != 0 && saved.Format != format {
		return fmt.Errorf("it has format %d and this lockd reads format %d: run the version that wrote it", saved.Format, format)
	}
	if err != nil || saved.Format == 0 || saved.Node == 0 {
		return fmt.Errorf("%s is damaged: %s", identityFile, advice)
	}
	// Raft opens its file before the node can meet a cluster. Without the file,
	// this id would vote a second time in terms where it has voted.
	if _, err := os.Stat(d.Path(RaftFile)); saved.Cluster != 0 && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing: empty the directory to join as a new node", RaftFile)
	}
	d.ID, d.cluster = saved.Node, saved.Cluster
	return nil
}

// Path returns the path of a file in the directory.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// Cluster returns the cluster that the node belongs to, or 0.
func (d *Dir) Cluster() ClusterID {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.cluster
}

// Enlist binds the node to a cluster for good, unless it has one already. It
// returns the node's cluster.
func (d *Dir) Enlist(cluster ClusterID) (ClusterID, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cluster == 0 && cluster != 0 {
		if err := d.WriteJSON(identityFile, identity{format, d.ID, cluster}); err != nil {
			return 0, err
		}
		d.cluster = cluster
	}
	return d.cluster, nil
}

// WriteJSON replaces a file durably: a crash leaves the old one or the new.
func (d *Dir) WriteJSON(name string, value any) error {
	draft := d.Path(name + ".new")
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(value), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, d.Path(name)); err != nil {
		return err
	}
	if runtime.GOOS == "windows" {
		return nil // which cannot sync a directory
	}
	dir, err := os.Open(d.path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Close lets another process open the directory.
func (d *Dir) Close() error { return d.lock.Close() }
