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

// discovery looks for the other nodes, and says why while it finds too few.
type discovery struct {
	*member
	join       []string
	rejoin     []netip.AddrPort // where a retired node's successor is to join
	gossip     *gossip
	founder    *founder
	leaderless *reasons

	mu       sync.Mutex
	answered map[netip.AddrPort]wire.NodeID // who was at each address in Join
}

// run keeps trying Join, and founds the cluster if that falls to this node.
func (d *discovery) run() {
	started, logged := time.Now(), ""
	for pause := minDiscoveryPause; d.ctx.Err() == nil; pause = min(2*pause, maxDiscoveryPause) {
		changed := d.changed.next()
		answers := d.callSeeds()
		d.joinGossip()
		d.leaderless.set("cannot talk", d.port.Refusal()) // the topic sorts before its consequences
		if len(d.servers()) > 0 {
			d.leaderless.set("no cluster", "")
			d.founder.keepMarker()
			sleep(d.ctx, pause, nil)
			continue
		}
		for _, addr := range d.rejoin {
			d.callSeed(addr, 0)
		}
		obstacle := d.founder.try(answers)
		d.leaderless.set("no cluster", obstacle)
		if obstacle != "" && obstacle != logged && time.Since(started) > patience {
			d.log.Warn("not in a cluster yet", "reason", obstacle, "join", d.join)
			logged = obstacle
		}
		sleep(d.ctx, min(pause, d.founder.nextTry()), changed)
	}
}

func (d *discovery) joinGossip() {
	var joins sync.WaitGroup
	for _, contact := range d.port.Contacts() {
		if d.port.Linked(contact.ID) {
			joins.Go(func() { d.gossip.join(contact.ID, contact.Addr) })
		}
	}
	joins.Wait()
}

// callSeeds returns, for each entry of Join, the nodes that answer there.
func (d *discovery) callSeeds() [][]wire.NodeID {
	answers := make([][]wire.NodeID, len(d.join))
	before := d.answered
	d.answered = map[netip.AddrPort]wire.NodeID{} // so that addresses which DNS dropped go
	var calls sync.WaitGroup
	for i, seed := range d.join {
		calls.Go(func() {
			addrs, err := peer.Resolve(d.ctx, seed, peer.DefaultPort)
			if err != nil {
				d.log.Debug("cannot resolve a --join address", "reason", err)
			}
			for _, addr := range addrs {
				calls.Go(func() {
					id := d.callSeed(addr, before[addr])
					if id != 0 {
						d.mu.Lock()
						defer d.mu.Unlock()
						d.answered[addr], answers[i] = id, append(answers[i], id)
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
func (d *discovery) callSeed(addr netip.AddrPort, last wire.NodeID) wire.NodeID {
	if last != 0 && d.port.Linked(last) {
		return last
	}
	conn, answer, err := d.port.DialAddr(d.ctx, addr, 0, peer.Knock)
	if err != nil {
		return 0
	}
	conn.Close()
	if answer.From.ID != d.self {
		d.gossip.join(answer.From.ID, addr)
	}
	return answer.From.ID
}
