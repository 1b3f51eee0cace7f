package lab

import (
	"slices"
	"strconv"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
)

const grantKey = "grant key"

// keyOwner is a process of the system in which deadlocks are looked for. It
// keeps the queue of the key with its own number, and runs transactions that
// each lock two keys, one after the other.
type keyOwner struct {
	port
	queue []int // for its key: the holder, and then those who wait
	held  []int // by its transaction
	wants []int // by its transaction, which waits for the first of them
}

// transact takes its keys in rising order, which cannot deadlock, but for a
// rare careless transaction.
func (k *keyOwner) transact() {
	k.wants = k.net.Perm(k.n)[:2]
	if !k.net.Percent(2) {
		slices.Sort(k.wants)
	}
	k.send(k.wants[0], message{kind: request})
}

func (k *keyOwner) receive(from int, m message) {
	if m.kind == grantKey {
		k.granted()
		return
	}
	k.queue = enqueue(k.queue, from, m)
	if m.kind == request && len(k.queue) == 1 || m.kind == release && len(k.queue) > 0 {
		k.send(k.queue[0], message{kind: grantKey, value: k.id})
	}
}

// enqueue returns a key's queue after a request or a release.
func enqueue(queue []int, from int, m message) []int {
	switch m.kind {
	case request:
		return append(queue, from)
	case release:
		return queue[1:]
	}
	return queue
}

func (k *keyOwner) granted() {
	k.held, k.wants = append(k.held, k.wants[0]), k.wants[1:]
	if len(k.wants) > 0 {
		k.send(k.wants[0], message{kind: request})
		return
	}
	for _, key := range k.held {
		k.send(key, message{kind: release})
	}
	k.held = nil
	k.transact()
}

// party tells the checker the truth about its transaction.
func (k *keyOwner) party() check.Party {
	claims := func(keys []int) (c []wire.Claim) {
		for _, key := range keys {
			c = append(c, wire.Claim{Key: strconv.Itoa(key), Mode: wire.Exclusive})
		}
		return c
	}
	return check.Party{Name: strconv.Itoa(k.id), Holds: claims(k.held), Wants: claims(k.wants[:1])}
}
