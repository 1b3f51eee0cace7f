package election

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/peer"
)

const (
	// raftTimeout is the heartbeat timeout, the election timeout and the
	// leader's lease. A stall this long costs an election and nothing else.
	raftTimeout = 200 * time.Millisecond
	// commitTimeout is how soon an idle leader tells followers what is committed.
	commitTimeout = 15 * time.Millisecond

	// The log holds keptEntries, up to snapshotEntries more, and what arrives
	// between two checks.
	snapshotCheck   = time.Second
	snapshotEntries = 2048
	keptEntries     = 1024
	keptSnapshots   = 2
)

func (c *Cluster) openRaft() (err error) {
	logger := raftLogger(c.ctx, c.log)
	c.store, err = raftboltdb.New(raftboltdb.Options{
		Path:                    c.config.Dir.Path(datadir.RaftFile),
		BoltOptions:             &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
		MsgpackUseNewTimeFormat: true,
	})
	if err != nil {
		return fmt.Errorf("open %s: %w", c.config.Dir.Path(datadir.RaftFile), err)
	}
	entries, err := raft.NewLogCache(256, c.store)
	if err != nil {
		return err
	}
	// Left to Raft, this directory would be readable by all.
	if err := os.MkdirAll(c.config.Dir.Path("snapshots"), 0o700); err != nil {
		return err
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(c.config.Dir.Path(""), keptSnapshots, logger)
	if err != nil {
		return fmt.Errorf("open the Raft snapshots: %w", err)
	}

	config := raft.DefaultConfig()
	config.LocalID, config.Logger = serverID(c.self), logger
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = raftTimeout, raftTimeout, raftTimeout
	config.CommitTimeout = commitTimeout
	config.SnapshotInterval, config.SnapshotThreshold, config.TrailingLogs = snapshotCheck, snapshotEntries, keptEntries
	config.BatchApplyCh, config.ShutdownOnRemove, config.NoLegacyTelemetry = true, false, true

	c.state = &state{machine: c.config.Machine, changed: &c.changed}
	c.transport = newTransport(c, logger)
	if c.raft, err = raft.NewRaft(config, c.state, entries, c.store, snapshots, c.transport); err != nil {
		return fmt.Errorf("start Raft: %w", err)
	}
	c.raft.RegisterObserver(raft.NewObserver(nil, false, c.observe))
	return nil
}

// A node's id is also its address in Raft. The real one is looked up at each
// dial, so it can change without a quorum to commit the change.
func serverID(id wire.NodeID) raft.ServerID           { return raft.ServerID(id.String()) }
func serverAddress(id wire.NodeID) raft.ServerAddress { return raft.ServerAddress(id.String()) }

// servers returns the nodes of the latest configuration, and which have a vote.
func (c *Cluster) servers() map[wire.NodeID]bool {
	servers := map[wire.NodeID]bool{}
	for _, server := range c.raft.GetConfiguration().Configuration().Servers {
		servers[peer.ParseID(string(server.ID))] = server.Suffrage == raft.Voter
	}
	return servers
}

func (c *Cluster) voters() []wire.NodeID {
	var voters []wire.NodeID
	for id, votes := range c.servers() {
		if votes {
			voters = append(voters, id)
		}
	}
	slices.Sort(voters)
	return voters
}

// linked returns those of ids that this node can talk to, itself included.
func (c *Cluster) linked(ids []wire.NodeID) []wire.NodeID {
	return slices.DeleteFunc(slices.Clone(ids), func(id wire.NodeID) bool { return !c.port.Linked(id) })
}

// leader returns Raft's guess at the leader, or 0.
func (c *Cluster) leader() wire.NodeID {
	_, id := c.raft.LeaderWithID()
	return peer.ParseID(string(id))
}
