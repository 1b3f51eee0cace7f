package waitgraph

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// maxListed bounds the keys and the blockers of an Overview.
const maxListed = 10

// Summarize returns the overview of a cut.
func Summarize(cut *Cut) *Overview {
	n := indexCut(cut).holdGraph()
	deadlocks, keys := n.deadlockNumbers(), n.contendedKeys()
	o := &Overview{Snapshot: cut.ID, Time: cut.Time, Contended: len(keys), Keys: []ContendedKey{}}
	for i := range n.parties {
		if n.parties[i].waiting {
			o.Waiting++
		}
		if deadlocks[i] != 0 {
			o.Deadlocked++
		}
	}
	outside := map[int32]bool{}
	for _, a := range n.wants {
		if a.outside && n.parties[a.party].wait == nil {
			outside[a.party] = true
		}
	}
	o.WaitingOutside = len(outside)
	ranked := make([]int32, len(keys))
	for i := range ranked {
		ranked[i] = int32(i)
	}
	slices.SortFunc(ranked, func(a, b int32) int {
		return cmp.Or(cmp.Compare(keys[b].Waiters, keys[a].Waiters), cmp.Compare(keys[b].Waited, keys[a].Waited), cmp.Compare(a, b))
	})
	for _, r := range ranked[:min(len(ranked), maxListed)] {
		o.Keys = append(o.Keys, keys[r])
	}
	roots := n.wholeGraph().rootsByWaiters()
	o.Blockers = topBlockers(roots)
	o.Drawing = newDrawer(n.indexedCut, keys, deadlocks, o.Waiting).draw(ranked, roots)
	return o
}

// contendedKeys describes every resource, by its number.
func (s *indexedCut) contendedKeys() []ContendedKey {
	keys := make([]ContendedKey, len(s.resources))
	for i, r := range s.resources {
		keys[i] = ContendedKey{Key: r.name, Kind: KindKey, Source: r.sourceName(), Waiters: int(r.waiters), Held: r.permits}
		if r.source != nil {
			keys[i].Kind = KindOutside
		} else if r.permitHolders > 0 {
			keys[i].Kind = KindPool
		}
	}
	for _, h := range s.holdings.items {
		keys[h.resource].Holders++
	}
	for i, ref := range s.wants {
		a, key := s.want(int32(i)), &keys[ref.resource]
		key.Waited = max(key.Waited, a.waited())
		if ref.mode == wire.Permit {
			key.Kind, key.Limit = KindPool, max(key.Limit, a.claim.Limit)
		}
		if ref.pooled {
			key.Kind = KindConnections
		}
	}
	return keys
}

// rootsByWaiters returns the roots, the one with most waiters first. The graph must
// have every party. It first gives each waiter to one root, which is linear, and
// then counts again for each root alone, while the budget lasts. So readers that
// block the same writers are each shown with all of them.
func (n *needGraph) rootsByWaiters() []root {
	roots, tally := n.roots(), newWaiterTally(n)
	for i := range roots {
		tally.count(&roots[i])
	}
	mostWaiters := func(a, b root) int { return cmp.Compare(b.waiters, a.waiters) }
	slices.SortStableFunc(roots, mostWaiters)
	budget := tally.work + minSearchWork
	for i := 0; i < len(roots) && tally.work < budget; i++ {
		tally.forget()
		tally.count(&roots[i])
	}
	slices.SortStableFunc(roots, mostWaiters)
	return roots
}

func topBlockers(roots []root) []Blocker {
	blockers := []Blocker{}
	for _, r := range roots[:min(len(roots), maxListed)] {
		if p := r.party; r.waiters > 0 {
			blockers = append(blockers, Blocker{
				Session: p.id(), Name: p.Name, Node: p.nodeName(), Outside: p.outside,
				Key: r.resource.name, Waiters: r.waiters, Waited: r.waited,
			})
		}
	}
	return blockers
}
