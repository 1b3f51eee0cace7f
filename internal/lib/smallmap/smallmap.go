// Package smallmap is a map by lock key for the usual case of one or two keys,
// which it finds with no hashing and no memory of their own.
package smallmap

import (
	"iter"
	"maps"
)

// Map has a value for each of some keys, none of which is empty. The zero Map
// is ready to use.
type Map[V any] struct {
	more map[string]V
	few  [2]entry[V]
}

type entry[V any] struct {
	key   string // empty while the entry is free
	value V
}

func (m *Map[V]) find(key string) *entry[V] {
	for i := range m.few {
		if m.few[i].key == key {
			return &m.few[i]
		}
	}
	return nil
}

// Get returns the value of key, or the zero value.
func (m *Map[V]) Get(key string) V {
	if e := m.find(key); e != nil {
		return e.value
	}
	return m.more[key]
}

// Set gives key a value.
func (m *Map[V]) Set(key string, value V) {
	e := m.find(key)
	if free := m.find(""); e == nil && free != nil {
		e = free
		delete(m.more, key)
	}
	switch {
	case e != nil:
		*e = entry[V]{key, value}
	case m.more == nil:
		m.more = map[string]V{key: value}
	default:
		m.more[key] = value
	}
}

// Delete removes key, if it is there.
func (m *Map[V]) Delete(key string) {
	if e := m.find(key); e != nil {
		*e = entry[V]{}
	} else {
		delete(m.more, key)
	}
}

// Clear removes every key.
func (m *Map[V]) Clear() {
	clear(m.few[:])
	clear(m.more)
}

// Len returns how many keys there are.
func (m *Map[V]) Len() int {
	return len(m.more) + min(len(m.few[0].key), 1) + min(len(m.few[1].key), 1)
}

// All yields the keys and their present values, in no order. The loop may change
// m, and may then miss or repeat a key that it has set.
func (m *Map[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for i := range m.few {
			if e := m.few[i]; e.key != "" && !yield(e.key, e.value) {
				return
			}
		}
		maps.All(m.more)(yield)
	}
}
