package election

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/peer"
)

// Founding takes three rounds of calls to every known node.
//
//  1. A survey. The founder is the lowest id of those that were given
//     BootstrapExpect. Meeting a node that has a cluster ends the attempt.
//  2. Pledges. Each node backs one founder at a time, so two that know of
//     different nodes do not both go on and split the rest between them.
//  3. The founder draws the cluster's id, which every node that it calls takes
//     for good. With enough of those, it alone bootstraps Raft.
//
// Enough is BootstrapExpect nodes, among them a majority of the entries in Join.
// No node takes two ids, so nodes with the same Join cannot form two clusters,
// however many start at once and however the network is cut.

const (
	pledgeTerm   = 3 * time.Second
	queryTimeout = time.Second
)

type query struct {
	Founder wire.NodeID `json:"founder,omitempty"` // asks for a pledge
}

type reply struct {
	Cluster datadir.ClusterID `json:"cluster"`
	Expect  int               `json:"expect"`
	Pledged bool              `json:"pledged"`
}

// pledge is the founder that this node backs for now.
type pledge struct {
	mu      sync.Mutex
	founder wire.NodeID
	until   time.Time
}

func (p *pledge) give(founder wire.NodeID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.founder != founder && time.Now().Before(p.until) {
		return false
	}
	p.founder, p.until = founder, time.Now().Add(pledgeTerm)
	return true
}

// mayFound reports whether this node has met no cluster but one that it has
// begun to found itself.
func (c *Cluster) mayFound() bool {
	cluster := c.config.Dir.Cluster()
	return len(c.servers()) == 0 && (cluster == 0 || cluster.Founder() == c.self)
}

// foundAlone founds a cluster of one, unless this is the first node of a larger
// one, wiped. It has no Join to ask, but the others keep calling its address,
// so it listens for them first.
func (c *Cluster) foundAlone() error {
	if !strings.HasSuffix(c.config.Bind, ":0") {
		sleep(c.ctx, peer.MaxRedial*3/2, nil)
	}
	if _, err := c.config.Dir.Enlist(datadir.NewClusterID(c.self)); err != nil || !c.mayFound() {
		return err
	}
	return c.bootstrap([]wire.NodeID{c.self})
}

// found tries to found the cluster. It returns what is in the way, or "".
func (c *Cluster) found(seeds [][]wire.NodeID) (obstacle string) {
	replies := c.poll(query{})
	if c.config.Dir.Cluster() == 0 {
		if obstacle := c.shortfall(replies, seeds); obstacle != "" {
			return obstacle
		}
		for id, r := range replies {
			if r.Expect > 0 && id < c.self {
				return fmt.Sprintf("node %v is to found the cluster", id)
			}
		}
		pledges := c.poll(query{Founder: c.self})
		for id := range replies {
			if !pledges[id].Pledged {
				return "another node is founding the cluster"
			}
		}
		if _, err := c.config.Dir.Enlist(datadir.NewClusterID(c.self)); err != nil {
			return err.Error()
		}
		replies = c.poll(query{})
	}
	if !c.mayFound() {
		return ""
	}
	maps.DeleteFunc(replies, func(_ wire.NodeID, r reply) bool { return r.Cluster != c.config.Dir.Cluster() })
	if obstacle := c.shortfall(replies, seeds); obstacle != "" {
		return obstacle
	}
	if err := c.bootstrap(slices.Sorted(maps.Keys(replies))); err != nil {
		return err.Error()
	}
	return ""
}

// shortfall says why the nodes that replied are too few to found a cluster.
func (c *Cluster) shortfall(replies map[wire.NodeID]reply, seeds [][]wire.NodeID) string {
	expect := 0
	for _, r := range replies {
		expect = max(expect, r.Expect)
	}
	if len(replies) < expect {
		return fmt.Sprintf("found %d of the %d nodes that --bootstrap-expect asks for", len(replies), expect)
	}
	if !slices.Contains(slices.Concat(seeds...), c.self) {
		seeds = append(slices.Clip(seeds), []wire.NodeID{c.self})
	}
	present := 0
	for _, ids := range seeds {
		if slices.ContainsFunc(ids, func(id wire.NodeID) bool { _, ok := replies[id]; return ok }) {
			present++
		}
	}
	if 2*present <= len(seeds) {
		return "too few of the --join addresses answer to rule out that a cluster exists already"
	}
	return ""
}

func (c *Cluster) bootstrap(voters []wire.NodeID) error {
	var configuration raft.Configuration
	for _, id := range voters {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: serverID(id), Address: serverAddress(id)})
	}
	if err := await(c.ctx, c.raft.BootstrapCluster(configuration)); err != nil {
		return fmt.Errorf("found the cluster: %w", err)
	}
	c.log.Debug("founded a cluster", "cluster", c.config.Dir.Cluster(), "voters", len(voters))
	c.succession.campaign()
	return nil
}

// poll puts a query to every known node, this one included.
func (c *Cluster) poll(q query) map[wire.NodeID]reply {
	replies := map[wire.NodeID]reply{c.self: c.replyTo(q)}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, contact := range c.port.Contacts() {
		calls.Go(func() {
			conn, err := c.port.Dial(c.ctx, contact.ID, peer.Query)
			if err != nil {
				return
			}
			defer conn.Close()
			var r reply
			if conn.SetDeadline(time.Now().Add(queryTimeout)) == nil && peer.WriteMessage(conn, q) == nil && peer.ReadMessage(conn, &r) == nil {
				mu.Lock()
				defer mu.Unlock()
				replies[contact.ID] = r
			}
		})
	}
	calls.Wait()
	return replies
}

func (c *Cluster) replyTo(q query) reply {
	return reply{Cluster: c.config.Dir.Cluster(), Expect: c.config.BootstrapExpect, Pledged: q.Founder != 0 && c.pledge.give(q.Founder)}
}

func (c *Cluster) answerQueries() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case conn := <-c.port.Streams(peer.Query):
			c.running.Go(func() {
				defer conn.Close()
				var q query
				if conn.SetDeadline(time.Now().Add(queryTimeout)) == nil && peer.ReadMessage(conn, &q) == nil {
					_ = peer.WriteMessage(conn, c.replyTo(q)) // the caller asks again
				}
			})
		}
	}
}
