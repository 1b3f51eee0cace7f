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
	n := newNet(cut)
	n.markDeadlocked()
	o := &Overview{Snapshot: cut.ID, Time: cut.Time, Contended: len(n.resources), Keys: []ContendedKey{}}
	for _, p := range n.parties {
		if p.asks != nil {
			o.Waiting++
		}
		if p.knot != 0 {
			o.Deadlocked++
		}
	}
	keys := n.contendedKeys()
	ranked := slices.Clone(n.resources)
	slices.SortFunc(ranked, func(a, b *resource) int {
		return cmp.Or(cmp.Compare(b.waiters, a.waiters), cmp.Compare(keys[b.index].Waited, keys[a.index].Waited), cmp.Compare(a.index, b.index))
	})
	for _, r := range ranked[:min(len(ranked), maxListed)] {
		o.Keys = append(o.Keys, keys[r.index])
	}
	o.Blockers = n.topBlockers()
	o.Drawing = draw(n, keys, ranked, o.Waiting)
	return o
}

// contendedKeys describes every resource, by its index.
func (s *scene) contendedKeys() []ContendedKey {
	keys := make([]ContendedKey, len(s.resources))
	for i, r := range s.resources {
		key := &keys[i]
		*key = ContendedKey{Key: r.name, Kind: KindKey, Source: r.sourceName(), Waiters: int(r.waiters)}
		if r.source != nil {
			key.Kind = KindOutside
		}
		for h := r.holdings; h != nil; h = h.nextOfResource {
			if key.Holders++; h.hold != nil && h.hold.Mode == wire.Permit {
				key.Kind = KindPool
				key.Held += uint64(permitsHeld.weight(h))
			}
		}
	}
	for _, p := range s.parties {
		for a := p.asks; a != nil; a = a.next {
			key := &keys[a.resource.index]
			key.Waited = max(key.Waited, a.waited())
			if a.claim != nil && a.claim.Mode == wire.Permit {
				key.Kind, key.Limit = KindPool, max(key.Limit, a.claim.Limit)
			}
		}
	}
	return keys
}

// topBlockers first gives each waiter to one root, which is linear, and then
// counts again for each root alone, while the budget lasts. So readers that
// block the same writers are each shown with all of them.
func (n *net) topBlockers() []Blocker {
	n.addQueues()
	roots := n.roots()
	seen := n.nextStamp()
	for i := range roots {
		n.countBehind(&roots[i], seen)
	}
	mostWaiters := func(a, b root) int { return cmp.Compare(b.waiters, a.waiters) }
	slices.SortStableFunc(roots, mostWaiters)
	budget := n.work + maxSearchWork
	for i := 0; i < len(roots) && n.work < budget; i++ {
		n.countBehind(&roots[i], n.nextStamp())
	}
	slices.SortStableFunc(roots, mostWaiters)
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
