package election

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/peer"
)

// commitTimeout is how soon an idle leader tells followers what is committed.
const commitTimeout = 15 * time.Millisecond

// openRaft starts Raft, and the parts that watch over it.
func (c *Cluster) openRaft() (err error) {
	if c.store, err = openStore(c.config.Dir); err != nil {
		return err
	}
	c.store.disk.fault = c.config.diskFault
	entries, err := raft.NewLogCache(256, c.store)
	if err != nil {
		return err
	}
	// Left to Raft, this directory would be readable by all.
	if err := os.MkdirAll(c.config.Dir.Path(datadir.SnapshotsDir), 0o700); err != nil {
		return err
	}
	logger := raftLogger(c.ctx, c.log)
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(c.config.Dir.Path(""), 1, logger)
	if err != nil {
		return fmt.Errorf("open the Raft snapshots: %w", err)
	}

	config := raft.DefaultConfig()
	config.LocalID, config.Logger = serverID(c.self), logger
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = raftTimeout, raftTimeout, raftTimeout
	config.CommitTimeout = commitTimeout
	config.SnapshotThreshold, config.TrailingLogs = math.MaxUint64, keptEntries // the compactor asks for snapshots
	config.BatchApplyCh, config.ShutdownOnRemove, config.NoLegacyTelemetry = true, false, true

	vitals := newVitals(c.port)
	c.health = &health{self: c.self, store: c.store, vitals: vitals, voters: c.voters, alive: c.config.Alive, unfit: c.unfit, log: c.log}
	c.timeouts = &timeouts{consensus: &c.consensus, disk: &c.store.disk, vitals: vitals, warnings: newReasons(&c.changed), log: c.log}
	c.transport = newTransport(newRaftDialer(c.ctx, c.port, c.health.maySend), &c.consensus, &c.changed, c.timeouts.delays, logger)
	c.state = &state{machine: c.config.Machine, changed: &c.changed}
	if c.raft, err = raft.NewRaft(config, c.state, entries, c.store, snapshots, c.transport); err != nil {
		return fmt.Errorf("start Raft: %w", err)
	}

	roster := &roster{port: c.port, vitals: vitals, health: c.health}
	c.succession = &succession{consensus: &c.consensus, roster: roster, transport: c.transport, delays: c.timeouts.delays, changed: &c.changed, log: c.log}
	c.raft.RegisterObserver(raft.NewObserver(nil, false, c.succession.observe))
	announcer := &announcer{
		consensus: &c.consensus, roster: roster, delays: c.timeouts.delays, unfit: c.unfit, leaderless: c.leaderless,
		changed: &c.changed, onChange: c.config.OnChange, log: c.log,
	}
	c.running.Go(func() { vitals.run(c.ctx, &c.changed, c.health.report) })
	c.running.Go(func() { c.timeouts.run(c.ctx, &c.changed) })
	c.running.Go(func() { c.succession.run(c.ctx, c.exits) })
	for _, loop := range []func(context.Context){c.health.run, c.health.keepProbing, compactor{&c.consensus, c.store, snapshots, c.log}.run, announcer.run, announcer.catchUp} {
		c.running.Go(func() { loop(c.ctx) })
	}
	return nil
}

// A node's id is also its address in Raft. The real one is looked up at each
// dial, so it can change without a quorum to commit the change.
func serverID(id wire.NodeID) raft.ServerID           { return raft.ServerID(id.String()) }
func serverAddress(id wire.NodeID) raft.ServerAddress { return raft.ServerAddress(id.String()) }

// consensus is Raft in this package's terms.
type consensus struct {
	raft *raft.Raft
	// resigned is a term that this node has given up leading, whatever Raft thinks.
	resigned  atomic.Uint64
	adjusting sync.Mutex
}

// servers returns the nodes of the latest configuration, and which have a vote.
func (c *consensus) servers() map[wire.NodeID]bool {
	servers := map[wire.NodeID]bool{}
	for _, server := range c.raft.GetConfiguration().Configuration().Servers {
		servers[peer.ParseID(string(server.ID))] = server.Suffrage == raft.Voter
	}
	return servers
}

func (c *consensus) voters() []wire.NodeID {
	var voters []wire.NodeID
	for id, votes := range c.servers() {
		if votes {
			voters = append(voters, id)
		}
	}
	slices.Sort(voters)
	return voters
}

// leader returns Raft's guess at the leader, or 0.
func (c *consensus) leader() wire.NodeID {
	_, id := c.raft.LeaderWithID()
	return peer.ParseID(string(id))
}

// leads reports whether this node takes itself for the leader of term.
func (c *consensus) leads(term uint64) bool {
	return c.raft.State() == raft.Leader && c.raft.CurrentTerm() == term && c.resigned.Load() != term
}

// adjust changes Raft's settings while it runs.
func (c *consensus) adjust(change func(*raft.ReloadableConfig)) error {
	c.adjusting.Lock()
	defer c.adjusting.Unlock()
	config := c.raft.ReloadableConfig()
	change(&config)
	return c.raft.ReloadConfig(config)
}
