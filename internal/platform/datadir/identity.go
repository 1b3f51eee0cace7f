package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const format = 1

// ClusterID tells clusters apart. It is 0 until a node founds or meets one.
type ClusterID uint64

// Founder returns the only node that may bootstrap the cluster.
func (id ClusterID) Founder() wire.NodeID { return wire.NodeID(id) }

func (id ClusterID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// Cluster is what every member knows of its cluster. It never changes.
type Cluster struct {
	ID ClusterID `json:"cluster,string"`
	// Founded is in Unix milliseconds, by the founder's clock. It is 0 if unknown.
	Founded int64 `json:"founded,omitempty"`
	// Replaces lists the clusters from which this one was recovered.
	Replaces []ClusterID `json:"replaces,omitempty"`
}

// NewCluster describes a cluster that founder is about to form.
func NewCluster(founder wire.NodeID) Cluster {
	return Cluster{ID: ClusterID(rand.Uint32())<<32 | ClusterID(founder), Founded: time.Now().UnixMilli()}
}

// Identity is who the node is, and what it has found out about its directory.
type Identity struct {
	Format int         `json:"format"`
	Node   wire.NodeID `json:"node"`
	Cluster

	// FoundedAlone means that the node founded its cluster without asking anyone.
	FoundedAlone bool `json:"founded_alone,omitempty"`
	// RolledBack means that the directory is older than a peer remembers the node.
	RolledBack bool `json:"rolled_back,omitempty"`
	// Copy means that another process ran with this id. Open refuses the directory.
	Copy bool `json:"copy,omitempty"`
	// Retired means that the node is over. Open sets its files aside and starts a
	// new node, which joins the cluster at Rejoin and never founds one.
	Retired bool             `json:"retired,omitempty"`
	Rejoin  []netip.AddrPort `json:"rejoin,omitempty"`
}

func newIdentity() Identity {
	identity := Identity{Format: format}
	for identity.Node == 0 {
		identity.Node = wire.NodeID(rand.Uint32())
	}
	return identity
}

// Identity returns the node's identity. It never waits for the disk.
func (d *Dir) Identity() Identity { return *d.identity.Load() }

// Cluster returns the cluster that the node belongs to, or 0.
func (d *Dir) Cluster() ClusterID { return d.Identity().Cluster.ID }

// Update changes the identity durably. After an error it is unchanged.
func (d *Dir) Update(change func(*Identity)) error {
	d.updating.Lock()
	defer d.updating.Unlock()
	identity := d.Identity()
	change(&identity)
	return d.save(identity)
}

// Enlist binds the node to a cluster for good, unless it has one already. It
// returns the node's cluster.
func (d *Dir) Enlist(cluster Cluster) (ClusterID, error) {
	if d.Cluster() != 0 || cluster.ID == 0 {
		return d.Cluster(), nil
	}
	err := d.Update(func(identity *Identity) {
		if identity.Cluster.ID == 0 {
			identity.Cluster = cluster
		}
	})
	return d.Cluster(), err
}

func (d *Dir) save(identity Identity) error {
	if err := d.WriteJSON(identityFile, identity); err != nil {
		return err
	}
	d.identity.Store(&identity)
	return nil
}

// identify reads the identity, or draws one for a directory that has none.
func (d *Dir) identify() error {
	const advice = "restore it, or empty the directory to join as a new node"
	data, err := os.ReadFile(d.Path(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		if exists(d.Path(RaftFile)) {
			return fmt.Errorf("%s is missing: %s", identityFile, advice)
		}
		return d.save(newIdentity())
	}
	if err != nil {
		return err
	}
	var saved Identity
	err = json.Unmarshal(data, &saved)
	switch {
	case saved.Format != 0 && saved.Format != format:
		return fmt.Errorf("it has format %d and this lockd reads format %d: run the version that wrote it", saved.Format, format)
	case err != nil || saved.Format == 0 || saved.Node == 0:
		return fmt.Errorf("%s is damaged: %s", identityFile, advice)
	case saved.Copy:
		return ErrCopy
	case saved.Retired:
		return d.startOver(saved)
	case saved.Cluster.ID != 0 && !exists(d.Path(RaftFile)):
		// Raft opens its file before the node can meet a cluster. Without the file,
		// this id would vote a second time in terms where it has voted.
		return fmt.Errorf("%s is missing: empty the directory to join as a new node", RaftFile)
	}
	d.identity.Store(&saved)
	return nil
}

// SetAsidePath returns where the files of a retired node are kept.
func (d *Dir) SetAsidePath(node wire.NodeID) string { return d.Path("set-aside-" + node.String()) }

// startOver sets a retired node's files aside, as a whole data directory, and
// draws a new identity. That comes last, so the next start finishes the job
// after a crash.
func (d *Dir) startOver(old Identity) error {
	aside := d.SetAsidePath(old.Node)
	// The same backup may have been restored, and set aside, before.
	for again := 2; exists(filepath.Join(aside, identityFile)); again++ {
		aside = fmt.Sprint(d.SetAsidePath(old.Node), "-", again)
	}
	if err := os.MkdirAll(aside, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return err
	}
	for _, entry := range slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !isState(entry.Name()) }) {
		if err := os.Rename(d.Path(entry.Name()), filepath.Join(aside, entry.Name())); err != nil {
			return err
		}
	}
	fresh := newIdentity()
	fresh.Rejoin, old.Rejoin, old.Retired = old.Rejoin, nil, false
	if err := writeJSON(filepath.Join(aside, identityFile), old); err != nil {
		return err
	}
	return d.save(fresh)
}
