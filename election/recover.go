package election

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
)

// Recover makes the stopped node in dir the only voter of a new cluster, with all
// that its Raft log has. Machine must be empty, and is of no use afterwards.
//
// The new cluster knows which it replaces. A node of that one is told so when it
// calls, and then rejoins as a new node. If Recover is cut short, run it again.
func Recover(dir *datadir.Dir, machine Machine) (err error) {
	old := dir.Identity().Cluster
	if old.ID == 0 {
		return errNothingToRecover
	}
	store, err := openStore(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	logger := hclog.NewNullLogger()
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir.Path(""), 1, logger)
	if err != nil {
		return fmt.Errorf("open the Raft snapshots: %w", err)
	}
	lastIndex, errLog := store.LastIndex()
	saved, errSnapshots := snapshots.List()
	if err := errors.Join(errLog, errSnapshots); err != nil {
		return err
	}
	if lastIndex == 0 && len(saved) == 0 {
		return errNothingToRecover
	}

	// The id changes first: with the old one, a cluster of one would draw the
	// other nodes into a second history.
	cluster := datadir.NewCluster(dir.ID)
	cluster.Replaces = append([]datadir.ClusterID{old.ID}, old.Replaces[:min(len(old.Replaces), maxReplaced-1)]...)
	err = dir.Update(func(identity *datadir.Identity) {
		*identity = datadir.Identity{Format: identity.Format, Node: identity.Node, Cluster: cluster}
	})
	if err != nil {
		return err
	}
	for _, name := range []string{datadir.ContactsFile, datadir.ProgressFile} {
		if err := os.Remove(dir.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = serverID(dir.ID), logger
	_, transport := raft.NewInmemTransport(serverAddress(dir.ID))
	alone := raft.Configuration{Servers: []raft.Server{{ID: serverID(dir.ID), Address: serverAddress(dir.ID)}}}
	return raft.RecoverCluster(config, survivorState{&state{machine: machine, changed: new(signal)}, dir.ID}, store, store, snapshots, transport, alone)
}

// maxReplaced bounds how many of its forerunners a cluster remembers.
const maxReplaced = 32

var errNothingToRecover = errors.New("this node was never in a cluster: recover from a node that was")

// survivorState is a state in which the survivor does not count as removed, even
// if the old cluster had begun to remove it.
type survivorState struct {
	*state
	survivor wire.NodeID
}

func (s survivorState) Snapshot() (raft.FSMSnapshot, error) {
	s.setRemovals(except(s.removals(), s.survivor))
	return s.state.Snapshot()
}
