package history

import (
	"cmp"
	"slices"
)

// MaxReceivers bounds the cursors kept. Nothing says that a receiver has left
// the configuration, so past the limit the one furthest behind is forgotten.
const MaxReceivers = 256

// SetDelivered records that receiver needs no event up to id. A cursor never
// moves back, so a deposed detector's late record does no harm.
func (l *Log) SetDelivered(receiver string, id uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old, known := l.delivered[receiver]
	if !known && len(l.delivered) >= MaxReceivers {
		delete(l.delivered, l.cursors()[0].Receiver)
	}
	l.delivered[receiver] = max(old, id)
}

// Delivered returns receiver's cursor, and whether it has one.
func (l *Log) Delivered(receiver string) (uint64, bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	id, known := l.delivered[receiver]
	return id, known
}

// cursors lists the receivers in a fixed order, the one furthest behind first.
func (c *contents) cursors() []cursor {
	all := make([]cursor, 0, len(c.delivered))
	for receiver, id := range c.delivered {
		all = append(all, cursor{Receiver: receiver, Event: id})
	}
	slices.SortFunc(all, func(a, b cursor) int {
		return cmp.Or(cmp.Compare(a.Event, b.Event), cmp.Compare(a.Receiver, b.Receiver))
	})
	return all
}
