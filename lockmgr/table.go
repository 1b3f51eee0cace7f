package lockmgr

import "github.com/lockd/lockd/api/wire"

// table holds the keys that this node has a reason to remember. A key is in use
// while it has a hold, a ghost or a queue. After that it may stay on, idle, for
// its token.
type table struct {
	clock  *clock
	memory *memory

	keys    countedMap[string, *key]
	inUse   index[key]
	changed fifo[*key] // keys that may have requests to wake, or be in use no more
	tokens  tokens
	buckets buckets
	ghosts  ghosts

	holdCount int
	holdings  holdings
	texts     *texts

	kin countedMap[kinID, *kin]
	// toReview and returned are the changes in families that reviewLoans has yet to see.
	toReview fifo[*session]
	returned fifo[returnedLoan]

	triesAwaitingGhosts minHeap[request]
	endedRequests       fifo[*request] // still readable until the end of the input

	freeKeys     freeList[key]
	freeHolds    freeList[hold]
	freeQueues   freeList[queue]
	freeRequests freeList[request]
}

// key is what this node knows of one key. Other nodes' holds are not in it.
type key struct {
	name    string
	holders list[hold] // all in one mode, unless they are or were one family
	queue   *queue     // nil while nobody is known to wait
	entry   entry[key] // in table.inUse or tokens.idle

	durableGhosts *ghostCounts // nil while it has none
	shortGhosts   ghostCounts
	held          byMode[uint32] // how many holders
	permits       uint32         // that its holders use

	tokenEpoch uint32
	bucket     uint16
	token      wire.Mode

	isIdle, isChanged bool
	usedAgain         bool // after having been idle
}

func (k *key) holderCount() uint32 { return k.held[0] + k.held[1] + k.held[2] }

// byMode has one T for each of Shared, Exclusive and Permit.
type byMode[T any] [len(modes)]T

func (b *byMode[T]) of(mode wire.Mode) *T { return &b[mode-wire.Shared] }

var modes = [...]wire.Mode{wire.Shared, wire.Exclusive, wire.Permit}

func newTable(limits Limits, clock *clock, memory *memory, texts *texts) *table {
	return &table{
		clock: clock, memory: memory, texts: texts,
		keys:     newCountedMap[string, *key](memory),
		inUse:    newIndex(func(a, b *key) bool { return a.name < b.name }),
		tokens:   tokens{limit: limits.Tokens},
		buckets:  buckets{count: limits.Buckets, keys: make([]uint32, max(limits.Buckets, 1))},
		holdings: holdings{memory, newCountedMap[holdID, *hold](memory)},
		kin:      newCountedMap[kinID, *kin](memory),
	}
}

// use returns the named key, as one that is in use. The caller must give it a
// hold, or mark it as changed.
func (t *table) use(name string) *key {
	k := t.keys.get(name)
	switch {
	case k == nil:
		k = t.freeKeys.take()
		k.name, k.bucket = name, t.buckets.of(name)
		t.buckets.keys[k.bucket]++
		t.keys.set(name, k)
		t.memory.used += k.bytes()
		t.inUse.add(&k.entry, k)
	case k.isIdle:
		k.usedAgain = true
		t.tokens.removeIdle(k)
		t.inUse.add(&k.entry, k)
	}
	return k
}

func (t *table) markChanged(k *key) {
	if !k.isChanged {
		k.isChanged = true
		t.changed.push(k)
	}
}

// takeChanged returns the key that changed first. The caller must trim it.
func (t *table) takeChanged() *key {
	k := t.changed.pop()
	k.isChanged = false
	return k
}

// trim lets go of an empty queue, and of a key that is no longer in use.
func (t *table) trim(k *key) {
	if k.isChanged {
		return // it has changed again, and will be trimmed after that
	}
	if k.queue != nil {
		t.trimKin(k.queue)
	}
	if k.queue != nil && k.queue.claimCount == 0 {
		t.freeQueues.put(k.queue)
		t.memory.used -= queueBytes
		k.queue = nil
	}
	if k.queue != nil || !k.holders.empty() || k.hasGhosts() {
		return
	}
	t.inUse.remove(&k.entry, k)
	keep := t.tokens.admit(k, t.clock.lamport)
	if !keep {
		t.remove(k)
		return
	}
	t.tokens.addIdle(k)
	if t.tokens.idleCount > t.tokens.limit {
		t.evict(t.tokens.idle.first())
	}
}

// yieldToken gives up as much of a token as conflicts with a peer's request.
func (t *table) yieldToken(k *key, asked wire.Mode) {
	if !asked.ConflictsWith(wire.Shared) {
		k.token = min(k.token, wire.Shared)
		return
	}
	k.token = wire.None
	if k.isIdle {
		t.evict(k)
	}
}

// dropTokens ends a view's tokens. An idle key that stayed would keep its bucket from
// the preferred node.
func (t *table) dropTokens() {
	t.tokens.voidAll()
	t.buckets.reset(false)
	for t.tokens.idleCount > 0 {
		t.evict(t.tokens.idle.first())
	}
}

// dropTokensForMemory evicts idle keys while memory is at its limit. A token only
// saves a round, so it must never be why a session or a lock is refused.
func (t *table) dropTokensForMemory() {
	for t.memory.full() && t.tokens.idleCount > 0 {
		t.evict(t.tokens.idle.first())
	}
}

func (t *table) evict(idle *key) {
	t.tokens.removeIdle(idle)
	t.remove(idle)
}

func (t *table) remove(k *key) {
	t.keys.delete(k.name)
	t.buckets.keys[k.bucket]--
	t.memory.used -= k.bytes()
	*k = key{}
	t.freeKeys.put(k)
}
