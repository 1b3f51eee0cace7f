package home

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/lockmgr"
)

// Bounds keeps a home within what the cluster could make up for if it were lost.
//
// The ledger has a ceiling on fences, and for each home a bound on its short leases.
// A home asks, through its status, to have them moved, and never passes the ones that
// it has seen committed. The third bound is memory: failures can leave the sessions
// of all homes on one node, so together they must fit the smallest.
type Bounds struct {
	cluster  *cluster.State
	timing   *cluster.Timing
	locks    *lockmgr.Manager
	headroom int64
}

const (
	// lowerBoundEvery is how many ticks pass between looks at the lease bound.
	lowerBoundEvery = 50
	// byteSteps is in how many steps a home reports its way to the limit on memory.
	byteSteps = 128
	// reserveShare is the part of that limit that no one home can take.
	reserveShare = 8
)

// Ready sums up, for the ledger, the sessions that this home will have in the next
// view: those of its copy for that view, and those opened by unsealed changes.
func (b Bounds) Ready(own *journal.Copy, unsealed []lockmgr.Change) *ledger.Ready {
	totals := own.Totals()
	ready := &ledger.Ready{
		View: b.cluster.Config.Next.Number, Clock: max(b.locks.Clock(), int64(own.Fence())), WallFloor: ledger.WallFloor(b.cluster.Now),
		Origins: totals.Origins, Bound: max(b.timing.MinBound, totals.LongestTTL),
	}
	for _, change := range unsealed {
		if change.Kind != lockmgr.Opened {
			continue
		}
		if !slices.Contains(ready.Origins, change.Session.Origin) {
			ready.Origins = append(ready.Origins, change.Session.Origin)
		}
		if ttl := change.Profile.OutlivesClient(); ttl <= wire.MaxShortTTL {
			ready.Bound = max(ready.Bound, ttl)
		}
	}
	return ready
}

func (b Bounds) newView() {
	c := b.cluster
	c.Links.Announce().WantBound = ledger.SetBound{View: c.View(), Node: c.ID, Bound: c.Self.Bound}
}

// Apply gives the lock manager its limits, after a new Config or a peer's status.
func (b Bounds) Apply() {
	c := b.cluster
	limit, others := c.Links.Own().MaxBytes, int64(0)
	for _, id := range c.Peers {
		status := c.Links.Statuses[id]
		limit, others = min(limit, status.MaxBytes), others+status.Bytes
	}
	// The last part is for homes that have little, so that one home's leak does not
	// stop the clients of the others.
	reserve := limit / reserveShare
	b.locks.SetByteLimit(max(limit-reserve-others, min(reserve/int64(len(c.Peers)+1), limit-others), 0))
	shares{c, b.locks}.apply()
	if c.Config.Grace > 0 { //plant:false no-grace-period
		b.locks.SetCeiling(0)
	} else {
		b.locks.SetCeiling(c.Config.Ceiling)
	}
}

// Announce asks for a higher ceiling before it is reached, and tells the peers when
// this home's memory, or its part of a share, has changed much.
func (b Bounds) Announce() {
	c, own := b.cluster, b.cluster.Links.Own()
	clock := b.locks.Clock()
	if c.Serving && clock+b.headroom/2 >= c.Config.Ceiling && own.WantCeiling <= c.Config.Ceiling {
		c.Links.Announce().WantCeiling = clock + b.headroom + 1
	}
	if bytes := b.locks.Bytes(); max(bytes-own.Bytes, own.Bytes-bytes) > own.MaxBytes/byteSteps {
		c.Links.Announce().Bytes = bytes
	}
	shares{c, b.locks}.announce(false)
}

// allowTTL reports whether a session with this ttl may open now. If not, it asks
// for the bound to be raised. A long lease needs none, since it is durable.
func (b Bounds) allowTTL(ttl wire.Duration) bool {
	wanted, committed := b.cluster.Links.Own().WantBound.Bound, b.cluster.Self.Bound
	if ttl <= min(committed.TTL, wanted.TTL) || ttl > wire.MaxShortTTL {
		return true
	}
	if wanted == committed { // one change at a time, so that the lower of the two is safe
		b.want(ttl)
	}
	return false
}

// Tick lowers the lease bound, now and then, to what the sessions need.
func (b Bounds) Tick() {
	c := b.cluster
	shares{c, b.locks}.announce(true)
	if !c.Serving || c.Ticks%lowerBoundEvery != 0 || c.Links.Own().WantBound.Bound != c.Self.Bound {
		return
	}
	if need := max(b.locks.LongestTTL(), b.timing.MinBound); need < c.Self.Bound.TTL {
		b.want(need)
	}
}

func (b Bounds) want(ttl wire.Duration) {
	b.cluster.Links.Announce().WantBound.Bound = ledger.Bound{TTL: ttl, Seq: b.cluster.Self.Bound.Seq + 1}
}
