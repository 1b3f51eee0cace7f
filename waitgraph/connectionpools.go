package waitgraph

import (
	"cmp"

	"github.com/lockd/lockd/api/wire"
)

// poolWait is a declared wait for a connection. It is a claim on a permit, of a pool
// whose holders are those that have declared a checkout. The other connections count
// as free, since whoever has them may give them back.
type poolWait struct {
	await *Await
	claim wire.Claim
}

// addPoolWaits adds the waits for connections, and the holders of their pools.
func (c *indexer) addPoolWaits() {
	pools := map[CallHash]int32{}
	for _, declared := range c.declared[wire.AwaitPool] {
		use, name := declared.await.Use, cmp.Or(declared.await.What, "database")
		r, known := pools[use.Pool]
		if !known {
			r, c.resources = int32(len(c.resources)), append(c.resources, resource{name: name, pool: use.Pool})
			pools[use.Pool] = r
		}
		c.resources[r].waiters++
		c.parties[declared.party].waiting = true
		c.wants = append(c.wants, wantRef{party: declared.party, resource: r, index: int32(len(c.poolWaits)), own: none, mode: wire.Permit, pooled: true})
		c.poolWaits = append(c.poolWaits, poolWait{declared.await, wire.Claim{Key: name, Mode: wire.Permit, Limit: use.Limit, Count: 1}})
	}
	holds := map[[2]int32]*wire.Hold{}
	for _, checkout := range c.declared[wire.AwaitCheckout] {
		r, wanted := pools[checkout.await.Use.Pool]
		if !wanted {
			continue
		}
		c.relyOn(checkout)
		hold := holds[[2]int32{checkout.party, r}]
		if hold == nil {
			hold = &wire.Hold{Key: c.resources[r].name, Mode: wire.Permit, Since: checkout.await.Since, Site: checkout.await.Site}
			holds[[2]int32{checkout.party, r}] = hold
			c.held = append(c.held, holding{checkout.party, r, hold})
		}
		hold.Count++
	}
}

// connectionsHeld returns how many connections of a pool the party has declared.
func (s *indexedCut) connectionsHeld(p *party, pool CallHash) (count int32) {
	if p.kin == nil {
		return 0
	}
	for _, checkout := range s.checkouts[s.lineage[p.kin.subtree.from]] {
		if checkout.Use.Pool == pool {
			count++
		}
	}
	return count
}

// connectionNeeds returns the needs of the waits for connections. A family shares no
// connections, so every holder counts, the waiter too. All waiters have the pool's one
// counter, except that a relay must not wait for what its own party holds.
func (l *lending) connectionNeeds(counters []keyCounters) (needs []need) {
	first := len(l.wants) - len(l.outside) - len(l.poolWaits)
	for i, wait := range l.poolWaits {
		a := &l.wants[first+i]
		waiter, counter := &l.parties[a.party], counters[a.resource][permitsHeld]-1
		allowance, own := permitCount(wait.claim.Limit)-1, l.connectionsHeld(waiter, wait.await.Use.Pool)
		isFull := l.totals[counter] > int64(allowance) //plant:false connection-pool-is-never-full
		if !isFull {
			continue
		}
		partial := own < allowance
		if waiter.isCallee() && own > 0 && own <= allowance && l.poolWork < maxPoolWork {
			counter, allowance = l.countOthers(a.resource, waiter), allowance-own
		}
		needs = append(needs, need{a.party, counter, allowance, int32(first + i), poolNeed, endable, partial})
	}
	return needs
}

// countOthers makes a counter of the connections that all but one party hold.
func (l *lending) countOthers(pool int32, except *party) int32 {
	counter, holders := l.newCounter(), l.holders.at(pool)
	l.poolWork += len(holders)
	for _, h := range holders {
		if l.owner(h) != except {
			l.contribute(h, counter, permitsHeld.amount(l.holding(h).hold))
		}
	}
	return counter
}

// drainsItsPool reports whether a is a wait for a pool whose connections are all held
// by the waiter and those who wait for it to end. No retry among them can help.
func (s *indexedCut) drainsItsPool(a want) bool {
	if a.pooled == nil {
		return false
	}
	var held int32
	counted := map[*party]bool{} // calls can form a circle
	for p := a.party; p != nil && !counted[p]; p = s.callerOf(p) {
		counted[p] = true
		held += s.connectionsHeld(p, a.pooled.Use.Pool)
	}
	return held >= permitCount(a.claim.Limit)
}

// callerOf returns a party that certainly waits for p to end, or nil.
func (s *indexedCut) callerOf(p *party) *party {
	if caller := p.kin.caller; caller != nil && !caller.uncertain() {
		return &s.parties[caller.party]
	}
	return p.kin.parent
}
