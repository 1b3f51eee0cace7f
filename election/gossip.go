package election

import (
	"encoding/json"
	"fmt"
	"log"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

// gossip tells the port which nodes there are, and which seem dead.
type gossip struct {
	*member
	list *memberlist.Memberlist

	mu    sync.Mutex
	alive map[wire.NodeID]bool
}

func startGossip(m *member) (*gossip, error) {
	g := &gossip{member: m, alive: map[wire.NodeID]bool{}}
	config := memberlist.DefaultLANConfig()
	config.ProbeInterval, config.ProbeTimeout = 300*time.Millisecond, 150*time.Millisecond
	config.GossipInterval, config.PushPullInterval = 50*time.Millisecond, 10*time.Second
	config.TCPTimeout = 3 * time.Second
	config.DeadNodeReclaimTime = time.Millisecond // lets a node come back at a new address
	config.DisableTcpPings = true                 // links do that job
	config.Events, config.Delegate = g, g
	config.Logger = log.New(debugWriter{m.log}, "", 0)
	m.port.CarryGossip(config)
	list, err := memberlist.Create(config)
	if err != nil {
		return nil, fmt.Errorf("start gossip: %w", err)
	}
	g.list = list
	return g, nil
}

// join trades lists of nodes with one that gossip does not count as alive.
// memberlist never does so itself, and would leave a long partition unhealed.
func (g *gossip) join(id wire.NodeID, addr netip.AddrPort) {
	if !g.isAlive(id) {
		_, _ = g.list.Join([]string{fmt.Sprint(id, "/", addr)}) // tried again next round
	}
}

func (g *gossip) isAlive(id wire.NodeID) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.alive[id]
}

func (g *gossip) close() error { return g.list.Shutdown() }

// memberlist holds its lock during the Notify calls, so they must not use it.

func (g *gossip) NotifyJoin(node *memberlist.Node) {
	id := peer.ParseID(node.Name)
	g.mu.Lock()
	g.alive[id] = true
	g.mu.Unlock()
	if addr, err := netip.ParseAddrPort(node.Address()); err == nil {
		g.port.Learn(peer.Contact{ID: id, Addr: addr})
	}
}

func (g *gossip) NotifyUpdate(node *memberlist.Node) { g.NotifyJoin(node) }

func (g *gossip) NotifyLeave(node *memberlist.Node) {
	id := peer.ParseID(node.Name)
	g.mu.Lock()
	delete(g.alive, id)
	g.mu.Unlock()
	g.port.Doubt(id)
}

// LocalState shares the contacts of Raft's servers, so that a newcomer can name
// and look for those that are down.
func (g *gossip) LocalState(bool) []byte {
	servers := g.servers()
	contacts := slices.DeleteFunc(g.port.Contacts(), func(contact peer.Contact) bool {
		_, isServer := servers[contact.ID]
		return !isServer
	})
	data, _ := json.Marshal(contacts) // plain data cannot fail
	return data
}

func (g *gossip) MergeRemoteState(data []byte, _ bool) {
	var contacts []peer.Contact
	if json.Unmarshal(data, &contacts) != nil {
		return
	}
	for _, contact := range contacts {
		if known, ok := g.port.Contact(contact.ID); ok {
			contact.Addr = known.Addr
		}
		g.port.Learn(contact)
	}
}

func (*gossip) NodeMeta(int) []byte             { return nil }
func (*gossip) NotifyMsg([]byte)                {}
func (*gossip) GetBroadcasts(int, int) [][]byte { return nil }
