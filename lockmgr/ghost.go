package lockmgr

import "github.com/lockd/lockd/api/wire"

// ghosts are the holds given up whose change is not yet safe.
//
// A ghost defers peers as its hold did. Otherwise a peer could be granted the
// key, this node could die, and the backup that adopts the session would bring
// the hold back.
//
// A short session's ghost lasts until every backup has the change. Local requests
// ignore it: their grants follow the release in the same journal, so no copy has
// one without the other.
//
// A durable session's ghost lasts until the change is synced. It blocks local
// requests too, because a loss of power could bring its hold back.
type ghosts struct {
	short, durable               fifo[ghost]
	latest, acknowledged, synced Mark
}

type ghost struct {
	key    *key
	mark   Mark
	amount uint32 // of permits; 1 in the other modes
	mode   wire.Mode
}

// Mark is a point in a Manager's history of changes.
type Mark uint64

func (g *ghosts) newMark() Mark {
	g.latest++
	return g.latest
}

// ghostCounts sums the amounts of a key's ghosts. A nil one has none.
type ghostCounts struct{ byMode[uint32] }

func (g *ghostCounts) none() bool { return g == nil || *g == ghostCounts{} }

func (g *ghostCounts) conflictWith(mode wire.Mode) bool {
	if g.none() {
		return false
	}
	for _, held := range modes {
		if *g.of(held) > 0 && held.ConflictsWith(mode) {
			return true
		}
	}
	return false
}

func (g *ghostCounts) permits() uint32 {
	if g == nil {
		return 0
	}
	return *g.of(wire.Permit)
}

func (k *key) hasGhosts() bool { return !k.shortGhosts.none() || k.durableGhosts != nil }

func (t *table) addGhost(k *key, mode wire.Mode, amount uint32, durable bool) {
	all, counts := &t.ghosts.short, &k.shortGhosts
	if durable {
		if k.durableGhosts == nil {
			k.durableGhosts = new(ghostCounts)
		}
		all, counts = &t.ghosts.durable, k.durableGhosts
	}
	*counts.of(mode) += amount
	all.push(ghost{k, t.ghosts.newMark(), amount, mode})
	t.memory.used += ghostBytes
	t.markChanged(k)
}

func (t *table) liftShortGhosts(upTo Mark) {
	t.ghosts.acknowledged = max(t.ghosts.acknowledged, upTo)
	for all := &t.ghosts.short; all.len() > 0 && all.first().mark <= upTo; {
		g := all.pop()
		t.lift(g, &g.key.shortGhosts)
	}
}

func (t *table) liftDurableGhosts(upTo Mark) {
	t.ghosts.synced = max(t.ghosts.synced, upTo)
	for all := &t.ghosts.durable; all.len() > 0 && all.first().mark <= upTo; {
		g := all.pop()
		t.lift(g, g.key.durableGhosts)
		if g.key.durableGhosts.none() {
			g.key.durableGhosts = nil
		}
	}
}

func (t *table) lift(g ghost, counts *ghostCounts) {
	*counts.of(g.mode) -= g.amount
	if g.mode == wire.Permit && g.key.queue != nil {
		g.key.queue.permitsFell = true
	}
	t.memory.used -= ghostBytes
	t.markChanged(g.key)
}
