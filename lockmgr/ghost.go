package lockmgr

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// ghosts are the holds given up whose change is not yet safe.
//
// A ghost defers peers as its hold did. Otherwise a peer could be granted the
// key, this node could die, and the backup that adopts the session would bring
// the hold back. Local requests ignore a short session's ghost: their grants
// follow the release in the same journal, so no copy has one without the other.
//
// A durable session's ghost lasts until its change is synced, and blocks local
// requests too, because a loss of power could bring its hold back.
type ghosts struct {
	short, durable       ghostQueue
	mark                 Mark
	synced, durableClose Mark
}

type ghostQueue struct {
	queue []ghost // oldest first, from start
	start int
}

type ghost struct {
	key    *key
	mark   Mark
	amount uint32
	mode   wire.Mode
}

// Mark is a point in a Manager's history of changes.
type Mark uint64

// Mark returns the point after every change so far. It moves only with the
// changes that Acknowledged or Synced has to be told of.
func (m *Manager) Mark() Mark { return m.ghosts.mark }

func (g *ghosts) noteDurableClose() {
	g.mark++
	g.durableClose = g.mark
}

func (g *ghosts) closeUnsynced() bool { return g.durableClose > g.synced }

func (m *Manager) haunt(k *key, mode wire.Mode, amount uint32, durable bool) {
	q := &m.ghosts.short
	if durable {
		q = &m.ghosts.durable
		*k.unsynced.of(mode) += amount
	}
	*k.ghosts.of(mode) += amount
	m.ghosts.mark++
	q.queue = append(q.queue, ghost{k, m.ghosts.mark, amount, mode})
	m.touch(k)
}

// Acknowledged tells that every backup has the changes up to mark.
func (m *Manager) Acknowledged(mark Mark) {
	m.lift(&m.ghosts.short, mark)
	m.settle()
}

// Synced tells that the changes up to mark, which have been acknowledged, are on
// the disks of this node and of every backup.
func (m *Manager) Synced(mark Mark) {
	m.ghosts.synced = max(m.ghosts.synced, mark)
	m.lift(&m.ghosts.durable, mark)
	for _, r := range slices.Clone(m.tries) {
		if r.lot == nil {
			continue
		}
		r.unpark()
		if r.isGuest() {
			m.answerGuest(r)
		} else {
			m.advance(r)
		}
	}
	m.settle()
}

func (m *Manager) lift(g *ghostQueue, mark Mark) {
	for ; g.start < len(g.queue) && g.queue[g.start].mark <= mark; g.start++ {
		lifted := g.queue[g.start]
		k := lifted.key
		*k.ghosts.of(lifted.mode) -= lifted.amount
		if g == &m.ghosts.durable {
			*k.unsynced.of(lifted.mode) -= lifted.amount
		}
		if lifted.mode == wire.Permit && k.queue != nil {
			k.queue.permitsFell = true
		}
		m.touch(k)
	}
	if g.start > len(g.queue)/2 {
		g.queue, g.start = slices.Delete(g.queue, 0, g.start), 0
	}
}

func (k *key) hauntedAgainst(mode wire.Mode) bool { return conflictsWith(&k.ghosts, mode) }

func conflictsWith(ghosts *byMode[uint32], mode wire.Mode) bool {
	for _, held := range modes {
		if *ghosts.of(held) > 0 && holdConflict(held, mode) {
			return true
		}
	}
	return false
}

// permitsOut returns how many permits of k peers must count against this node.
func (k *key) permitsOut() uint32 { return k.permits + *k.ghosts.of(wire.Permit) }
