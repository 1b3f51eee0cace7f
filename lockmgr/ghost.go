package lockmgr

import "github.com/lockd/lockd/api/wire"

// ghosts are the holds given up whose change not every backup has acknowledged.
//
// A ghost defers peers as its hold did. Otherwise a peer could be granted the
// key, this node could die, and the backup that adopts the session would bring
// the hold back. Local requests ignore ghosts: their grants follow the release
// in the same journal, so no copy has one without the other.
type ghosts struct {
	queue  []ghost // oldest first, from start
	start  int
	lifted Mark
}

type ghost struct {
	key    *key
	amount uint32
	mode   wire.Mode
}

// Mark is a point in a Manager's history of changes.
type Mark uint64

// Mark returns the point after every change so far.
func (m *Manager) Mark() Mark {
	return m.ghosts.lifted + Mark(len(m.ghosts.queue)-m.ghosts.start)
}

func (m *Manager) haunt(k *key, mode wire.Mode, amount uint32) {
	*k.ghosts.of(mode) += amount
	m.ghosts.queue = append(m.ghosts.queue, ghost{k, amount, mode})
	m.touch(k)
}

// Acknowledged tells that every backup has the changes up to mark.
func (m *Manager) Acknowledged(mark Mark) {
	g := &m.ghosts
	for ; g.lifted < mark; g.lifted++ {
		lifted := g.queue[g.start]
		g.start++
		k := lifted.key
		*k.ghosts.of(lifted.mode) -= lifted.amount
		if lifted.mode == wire.Permit && k.queue != nil {
			k.queue.permitsFell = true
		}
		m.touch(k)
	}
	if g.start > len(g.queue)/2 {
		left := copy(g.queue, g.queue[g.start:])
		clear(g.queue[left:])
		g.queue, g.start = g.queue[:left], 0
	}
	m.settle()
}

func (k *key) hauntedAgainst(mode wire.Mode) bool {
	for _, held := range modes {
		if *k.ghosts.of(held) > 0 && holdConflict(held, mode) {
			return true
		}
	}
	return false
}

// permitsOut returns how many permits of k peers must count against this node.
func (k *key) permitsOut() uint32 { return k.permits + *k.ghosts.of(wire.Permit) }
