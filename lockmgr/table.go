package lockmgr

import "github.com/lockd/lockd/api/wire"

// table holds the keys that this node has a reason to remember.
type table struct {
	keys      map[string]*key
	keyIndex  index[key] // the keys in use
	idle      list[key]  // the others, kept for their tokens, least recently used first
	idleCount int
	sightings []uint32 // hashes of keys that were in use lately; see worthKeeping

	bytes  int64
	holds  int
	shares map[share]*hold // the holds that joined others on their key

	dirty         []*key     // to be looked at by settle
	ended         []*request // still readable until settle
	spareKeys     spares[key]
	spareHolds    spares[hold]
	spareQueues   spares[queue]
	spareRequests spares[request]
}

// key is what this node knows of one key. Other nodes' holds are not in it.
type key struct {
	name    string
	holders list[hold] // all in one mode
	queue   *queue     // nil while nobody is known to wait
	link    link[key]  // in keyIndex or idle

	permits  uint32         // summed over holders
	ghosts   byMode[uint32] // for Permit, permits; otherwise holds
	unsynced byMode[uint32] // those of the ghosts that were durable

	// A token is a standing reply from every peer, in this mode or a weaker one.
	epoch uint32
	token wire.Mode

	isIdle, isDirty bool
	returned        bool // it has been idle, and then used again
}

// byMode has one T for each of Shared, Exclusive and Permit.
type byMode[T any] [3]T

func (b *byMode[T]) of(mode wire.Mode) *T { return &b[mode-wire.Shared] }

var modes = [...]wire.Mode{wire.Shared, wire.Exclusive, wire.Permit}

// queueConflict reports whether the later of two requests waits for the earlier.
func queueConflict(a, b wire.Mode) bool { return a != wire.Shared || b != wire.Shared }

// holdConflict reports whether two sessions cannot hold a key in these modes.
// Permits are counted instead.
func holdConflict(a, b wire.Mode) bool { return a != b || a == wire.Exclusive }

func newTable() table {
	return table{
		keys:     map[string]*key{},
		keyIndex: newIndex(func(a, b *key) bool { return a.name < b.name }),
		shares:   map[share]*hold{},
	}
}

// use returns the named key, which stays in the table at least until settle.
func (t *table) use(name string) *key {
	k := t.keys[name]
	switch {
	case k == nil:
		k = t.spareKeys.take()
		k.name = name
		t.keys[name] = k
		t.keyIndex.add(&k.link, k)
		t.bytes += keyBytes + int64(len(name))
	case k.isIdle:
		k.returned = true
		t.leaveIdle(k)
		t.keyIndex.add(&k.link, k)
		t.bytes += keyBytes + int64(len(name))
	}
	t.touch(k)
	return k
}

// touch notes that a key in use may have waiters to wake, or be in use no more.
func (t *table) touch(k *key) {
	if !k.isDirty {
		k.isDirty = true
		t.dirty = append(t.dirty, k)
	}
}

func (t *table) leaveIdle(k *key) {
	t.idle.remove(&k.link)
	t.idleCount--
	k.isIdle = false
}

func (t *table) evict(k *key) {
	t.leaveIdle(k)
	t.remove(k)
}

func (t *table) remove(k *key) {
	delete(t.keys, k.name)
	*k = key{}
	t.spareKeys.give(k)
}

// settle wakes the waiters of every touched key, and of the keys that this
// touches in turn. Every input ends with it.
func (m *Manager) settle() {
	for i := 0; i < len(m.dirty); i++ {
		k := m.dirty[i]
		m.dirty[i] = nil
		k.isDirty = false
		if k.queue != nil {
			m.wake(k)
		}
		if !k.isDirty {
			m.tidy(k)
		}
	}
	m.dirty = m.dirty[:0]
	for len(m.ended) > 0 {
		r := popLast(&m.ended)
		*r = request{}
		m.spareRequests.give(r)
	}
}

// tidy lets go of what a key no longer needs.
func (m *Manager) tidy(k *key) {
	if q := k.queue; q != nil && q.claims == 0 {
		k.queue = nil
		m.spareQueues.give(q)
	}
	if k.queue != nil || k.holders.head != nil || k.ghosts != (byMode[uint32]{}) {
		return
	}
	m.keyIndex.remove(&k.link, k)
	m.bytes -= keyBytes + int64(len(k.name))
	if m.tokenOf(k) == wire.None || !m.worthKeeping(k) {
		m.remove(k)
		return
	}
	k.isIdle = true
	m.idle.pushBack(&k.link, k)
	if m.idleCount++; m.idleCount > m.Limits.Tokens {
		m.evict(m.idle.first())
	}
}

func (t *table) queueOf(k *key) *queue {
	if k.queue == nil {
		k.queue = t.spareQueues.take()
	}
	return k.queue
}
