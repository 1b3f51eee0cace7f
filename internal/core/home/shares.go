package home

import (
	"cmp"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/core/router"
	"github.com/lockd/lockd/lockmgr"
)

// shares counts a name's sessions and holds across the cluster, without a call that
// fits ever waiting for that. Each home adds its own exact count to what the others last said.
//
// A home says its count at each tick, and also once that has moved by a good part of
// what is left of the share. So a name that is far from its share causes no message,
// and each step of one that is close to it is told at once.
type shares struct {
	cluster *cluster.State
	locks   *lockmgr.Manager
}

// apply takes in what the peers have said.
func (s shares) apply() {
	for _, a := range s.locks.WithShares() {
		a.Elsewhere = lockmgr.Use{}
		for _, id := range s.cluster.Peers {
			said := useIn(s.cluster.Links.Statuses[id], a.Owner)
			a.Elsewhere.Sessions += said.Sessions
			a.Elsewhere.Holds += said.Holds
		}
	}
}

func useIn(status *protocol.Status, name string) protocol.ShareUse {
	i, found := slices.BinarySearchFunc(status.Shares, name, func(u protocol.ShareUse, name string) int { return cmp.Compare(u.Name, name) })
	if !found {
		return protocol.ShareUse{}
	}
	return status.Shares[i]
}

// announce tells the peers of this home's counts, if any has moved far enough. With
// anyChange, every move is far enough.
func (s shares) announce(anyChange bool) {
	accounts, said := s.locks.WithShares(), s.cluster.Links.Own().Shares
	due := len(said) != len(accounts)
	for i := 0; !due && i < len(accounts); i++ {
		a, use := accounts[i], accounts[i].Use()
		due = said[i].Name != a.Owner ||
			s.hasMoved(said[i].Sessions, use.Sessions, a.MaxSessions, a.Elsewhere.Sessions, anyChange) ||
			s.hasMoved(said[i].Holds, use.Holds, a.MaxHolds, a.Elsewhere.Holds, anyChange)
	}
	if !due {
		return
	}
	uses := make([]protocol.ShareUse, len(accounts))
	for i, a := range accounts {
		uses[i] = protocol.ShareUse{Name: a.Owner, Sessions: a.Use().Sessions, Holds: a.Use().Holds}
	}
	s.cluster.Links.Announce().Shares = uses
}

// hasMoved lets all the homes together keep quiet about half of what is left.
func (s shares) hasMoved(said, now, share, elsewhere int64, anyChange bool) bool {
	if share == 0 || now == said || len(s.cluster.Peers) == 0 {
		return false
	}
	left, homes := share-elsewhere-max(said, now), int64(len(s.cluster.Peers)+1)
	return anyChange || max(now-said, said-now) > left/(2*homes)
}

// patience delays the refusal of a call for a share that seems full. A program may have
// just closed a session at another home, and its next call can be here before that news.
type patience struct {
	tick   uint64
	delays int // in that tick
}

const (
	newsTakes = wire.Duration(50 * time.Millisecond)
	// maxDelaysPerTick keeps a name that is really over its share from piling up calls.
	maxDelaysPerTick = 1024
)

// lastsFor reports whether a call should be looked at again, after the next news or tick.
func (p *patience) lastsFor(call *router.Call, c *cluster.State) bool {
	if p.tick != c.Ticks {
		*p = patience{tick: c.Ticks}
	}
	p.delays++
	return p.delays <= maxDelaysPerTick && c.Now.Sub(call.Arrived) < newsTakes
}
