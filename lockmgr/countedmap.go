package lockmgr

import "maps"

// countedMap is a map whose slots count as used memory. A Go map never shrinks,
// so this one counts the most entries that it has had, and moves to a smaller map
// once nearly all of those are gone.
type countedMap[K comparable, V any] struct {
	entries map[K]V
	slots   int // at least uncountedSlots
	memory  *memory
}

const (
	uncountedSlots = 1024
	mapShrinkRatio = 8
)

func newCountedMap[K comparable, V any](memory *memory) countedMap[K, V] {
	return countedMap[K, V]{entries: map[K]V{}, slots: uncountedSlots, memory: memory}
}

func (m *countedMap[K, V]) len() int { return len(m.entries) }

func (m *countedMap[K, V]) get(key K) V { return m.entries[key] }

func (m *countedMap[K, V]) set(key K, value V) {
	m.entries[key] = value
	if len(m.entries) > m.slots {
		m.countSlots(len(m.entries))
	}
}

func (m *countedMap[K, V]) delete(key K) {
	delete(m.entries, key)
	if m.slots > uncountedSlots && len(m.entries) < m.slots/mapShrinkRatio {
		m.resize(len(m.entries))
	}
}

// reserve makes room for more entries, if that is cheaper than growing for them.
func (m *countedMap[K, V]) reserve(more int) {
	if size := len(m.entries) + more; more > len(m.entries) && size > m.slots {
		m.resize(size)
	}
}

func (m *countedMap[K, V]) resize(size int) {
	resized := make(map[K]V, size)
	maps.Copy(resized, m.entries)
	m.entries = resized
	m.countSlots(max(size, uncountedSlots))
}

func (m *countedMap[K, V]) countSlots(slots int) {
	m.memory.used += int64(slots-m.slots) * mapSlotBytes
	m.slots = slots
}
