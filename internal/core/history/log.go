package history

import (
	"slices"
	"strconv"
	"sync"

	"github.com/lockd/lockd/api/wire"
)

// Limits of the events kept. The newest is kept whatever its size.
const (
	MaxEvents     = 10_000
	MaxEventBytes = 32 << 20
)

// Log is the history. It is safe for concurrent use.
type Log struct {
	mu      sync.RWMutex
	changed chan struct{}
	contents
}

// contents is what a snapshot replaces.
//
// Invariant: the ids of events are consecutive, and end at lastID.
type contents struct {
	lastID    uint64
	events    []wire.Event
	bytes     int
	incidents map[string]*wire.Incident
	patterns  patternTotals
	delivered map[string]uint64

	lastDeadlock, lastStuck, lastSuspected wire.Instant
}

// New returns an empty history.
func New() *Log {
	return &Log{changed: make(chan struct{}), contents: newContents()}
}

func newContents() contents {
	return contents{
		incidents: map[string]*wire.Incident{},
		patterns:  newPatternTotals(),
		delivered: map[string]uint64{},
	}
}

// Append gives event the next id and keeps it. The caller must not change the
// incident or report that it points to afterwards.
func (l *Log) Append(event wire.Event) {
	if event.Data() == nil {
		panic("history: an event must tell of exactly one thing")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keep(event)
	if event.Deadlock != nil {
		l.patterns.count(event.Deadlock)
	}
	l.announce()
}

func (c *contents) keep(event wire.Event) {
	c.lastID++
	event.ID = c.lastID
	c.events = append(c.events, event)
	c.bytes += event.Msgsize()
	switch {
	case event.Deadlock != nil:
		c.incidents[event.Deadlock.ID] = event.Deadlock
		c.lastDeadlock = event.Deadlock.Time
	case event.Stuck == nil:
	case event.Stuck.Suspected:
		c.lastSuspected = event.Stuck.Time
	default:
		c.lastStuck = event.Stuck.Time
	}
	for len(c.events) > MaxEvents || c.bytes > MaxEventBytes && len(c.events) > 1 {
		c.dropOldest()
	}
}

func (c *contents) dropOldest() {
	oldest := c.events[0]
	c.events[0] = wire.Event{} // or the array would keep the incident alive
	c.events = c.events[1:]
	c.bytes -= oldest.Msgsize()
	if oldest.Deadlock != nil && c.incidents[oldest.Deadlock.ID] == oldest.Deadlock {
		delete(c.incidents, oldest.Deadlock.ID)
	}
}

// dropped is how many events are no longer kept, and so the id of the last of them.
func (c *contents) dropped() uint64 { return c.lastID - uint64(len(c.events)) }

// after returns the position in events of the first one with an id above id.
func (c *contents) after(id uint64) int {
	return int(min(max(id, c.dropped()), c.lastID) - c.dropped())
}

func (l *Log) announce() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// Changed returns a channel that is closed when there are new events. To miss
// none, take the channel first and read the events second.
func (l *Log) Changed() <-chan struct{} {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.changed
}

// LastID returns the id of the newest event, or 0 before the first.
func (l *Log) LastID() uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.lastID
}

// Dropped returns the id of the newest event that is no longer kept, or 0.
func (l *Log) Dropped() uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.dropped()
}

// LastSeen returns the time of the newest event of each kind, or 0 for none.
func (l *Log) LastSeen() (deadlock, stuck, suspected wire.Instant) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.lastDeadlock, l.lastStuck, l.lastSuspected
}

// Since returns up to limit events that follow id, oldest first, or all of them
// if limit is 0. gap says that some between id and those are no longer kept.
func (l *Log) Since(id uint64, limit int) (events []wire.Event, gap bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	events = l.events[l.after(id):]
	if limit > 0 && len(events) > limit {
		events = events[:limit]
	}
	return slices.Clone(events), id < l.dropped()
}

// Incident returns the incident with that id, or nil if it is not kept.
func (l *Log) Incident(id string) *wire.Incident {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.incidents[id]
}

// Incidents returns one page of incidents, newest first. cursor is Next of the
// page before, and pattern, unless empty, selects one pattern. A page is not
// disturbed by incidents that arrive after the first.
func (l *Log) Incidents(limit int, cursor, pattern string) (wire.IncidentPage, error) {
	return l.Select(limit, cursor, func(incident *wire.Incident) bool { return pattern == "" || incident.Pattern == pattern })
}

// Select is Incidents for those that keep selects.
func (l *Log) Select(limit int, cursor string, keep func(*wire.Incident) bool) (wire.IncidentPage, error) {
	if limit <= 0 {
		limit = wire.DefaultPageSize
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	newest := l.lastID
	if cursor != "" {
		var err error
		if newest, err = strconv.ParseUint(cursor, 10, 64); err != nil {
			return wire.IncidentPage{}, wire.Invalid("cursor", "%.40q is not a cursor: pass the field next of the page before", cursor)
		}
	}
	page := wire.IncidentPage{Deadlocks: []*wire.Incident{}}
	filled := 0
	for _, event := range slices.Backward(l.events[:l.after(newest)]) {
		if event.Deadlock == nil || !keep(event.Deadlock) {
			continue
		}
		if len(page.Deadlocks) == limit || filled >= wire.MaxPageBytes {
			page.Next = strconv.FormatUint(event.ID, 10)
			break
		}
		page.Deadlocks = append(page.Deadlocks, event.Deadlock)
		filled += event.Deadlock.Msgsize()
	}
	return page, nil
}
