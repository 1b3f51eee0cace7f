package planner

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/ledger"
)

// probation keeps a node that was evicted from flapping in and out of the view. It
// comes back only once its links to every member have lasted a while, which doubles
// with each eviction.
type probation map[wire.NodeID]*evictions

type evictions struct {
	count      int
	last       wire.Instant
	unlinkedAt uint64 // the last tick at which the node lacked a link to some member
}

const (
	maxDoublings     = 6
	evictionsLastFor = wire.Duration(10 * time.Minute)
)

// noteView counts the evictions of a view that is about to become the latest.
func (p probation) noteView(c *cluster.State, v *ledger.View) {
	for _, m := range v.Members {
		neverTookEffect := c.Config.Active.Has(m.ID, m.Boot) && slices.Contains(c.Config.Latest().Evicted, m.ID)
		if e := p[m.ID]; e != nil && neverTookEffect {
			e.count--
		}
	}
	for _, id := range v.Evicted {
		if p[id] == nil || c.Now.Sub(p[id].last) > evictionsLastFor {
			p[id] = &evictions{}
		}
		p[id].count, p[id].last, p[id].unlinkedAt = max(p[id].count, 0)+1, c.Now, c.Ticks
	}
}

// noteLinks starts the probation again of each node that lacks a link to a member.
func (p probation) noteLinks(c *cluster.State) {
	for id, e := range p {
		unlinked := func(m ledger.Member) bool { return m.ID != id && !c.Links.Statuses.Linked(id, m.ID) }
		switch {
		case e.count <= 0 || c.Now.Sub(e.last) > evictionsLastFor:
			delete(p, id)
		case slices.ContainsFunc(c.Config.Latest().Members, unlinked):
			e.unlinkedAt = c.Ticks
		}
	}
}

// nodes returns those that are on probation. A first one lasts so many ticks.
func (p probation) nodes(tick, first uint64) (ids []wire.NodeID) {
	for id, e := range p {
		if e.count > 0 && tick-e.unlinkedAt <= first<<min(e.count-1, maxDoublings) {
			ids = append(ids, id)
		}
	}
	return ids
}
