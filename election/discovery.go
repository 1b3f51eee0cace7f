package election

import (
	"net/netip"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

const (
	minDiscoveryPause = 10 * time.Millisecond
	maxDiscoveryPause = time.Second
	// patience is how long a node is without a cluster before it says why.
	patience = 5 * time.Second
)

// seeds remembers who answered at the addresses in Join.
type seeds struct {
	mu       sync.Mutex
	answered map[netip.AddrPort]wire.NodeID
}

// discover keeps trying Join, and founds the cluster if that falls to this node.
func (c *Cluster) discover() {
	var known seeds
	started, explained := time.Now(), ""
	for pause := minDiscoveryPause; c.ctx.Err() == nil; pause = min(2*pause, maxDiscoveryPause) {
		changed := c.changed.next()
		answers := c.callSeeds(&known)
		var joins sync.WaitGroup
		for _, contact := range c.port.Contacts() {
			if c.port.Linked(contact.ID) {
				joins.Go(func() { c.gossip.join(contact.ID, contact.Addr) })
			}
		}
		joins.Wait()

		if len(c.servers()) > 0 {
			sleep(c.ctx, pause, nil)
			continue
		}
		obstacle := "no leader has added this node: check --join, and give a new cluster --bootstrap-expect"
		if c.config.BootstrapExpect > 0 && c.mayFound() {
			obstacle = c.found(answers)
		}
		if obstacle != "" && obstacle != explained && time.Since(started) > patience {
			c.log.Warn("not in a cluster yet", "reason", obstacle, "join", c.config.Join)
			explained = obstacle
		}
		sleep(c.ctx, min(pause, maxDiscoveryPause/4), changed)
	}
}

// callSeeds returns, for each entry of Join, the nodes that answer there.
func (c *Cluster) callSeeds(known *seeds) [][]wire.NodeID {
	answers := make([][]wire.NodeID, len(c.config.Join))
	before := known.answered
	known.answered = map[netip.AddrPort]wire.NodeID{} // so that addresses which DNS dropped go
	var calls sync.WaitGroup
	for i, seed := range c.config.Join {
		calls.Go(func() {
			addrs, err := peer.Resolve(c.ctx, seed, peer.DefaultPort)
			if err != nil {
				c.log.Debug("cannot resolve a --join address", "reason", err)
			}
			for _, addr := range addrs {
				calls.Go(func() {
					if id := c.callSeed(addr, before[addr]); id != 0 {
						known.mu.Lock()
						defer known.mu.Unlock()
						known.answered[addr], answers[i] = id, append(answers[i], id)
					}
				})
			}
		})
	}
	calls.Wait()
	return answers
}

// callSeed returns the node at addr, or 0. The one that was there last is not
// called again while it is linked.
func (c *Cluster) callSeed(addr netip.AddrPort, last wire.NodeID) wire.NodeID {
	if last != 0 && c.port.Linked(last) {
		return last
	}
	conn, contact, err := c.port.DialAddr(c.ctx, addr, 0, peer.Knock)
	if err != nil {
		return 0
	}
	conn.Close()
	if contact.ID != c.self {
		c.gossip.join(contact.ID, addr)
	}
	return contact.ID
}
