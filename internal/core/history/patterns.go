package history

import (
	"math"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/lockd/lockd/api/wire"
)

// Limits of the pattern totals. The pattern seen least recently goes first.
const (
	MaxPatterns     = 1000
	MaxPatternBytes = 4 << 20
)

// patternTotals counts incidents by pattern, those no longer kept included.
type patternTotals struct {
	recent *simplelru.LRU[string, wire.Pattern]
	bytes  int
}

func newPatternTotals() patternTotals {
	// put enforces both limits. The only error is for a size below 1.
	recent, _ := simplelru.NewLRU[string, wire.Pattern](math.MaxInt, nil)
	return patternTotals{recent: recent}
}

func (p *patternTotals) count(incident *wire.Incident) {
	total, known := p.recent.Peek(incident.Pattern)
	if !known {
		total = wire.Pattern{Pattern: incident.Pattern, FirstSeen: incident.Time, LastSeen: incident.Time}
	}
	total.Cause, total.Cure, total.Latest = incident.Cause, incident.Cure, incident.ID
	total.Count++
	// Detectors' clocks differ, so a later incident can bear an earlier time.
	total.FirstSeen = min(total.FirstSeen, incident.Time)
	total.LastSeen = max(total.LastSeen, incident.Time)
	p.put(total)
}

func (p *patternTotals) put(total wire.Pattern) {
	if old, known := p.recent.Peek(total.Pattern); known {
		p.bytes -= old.Msgsize()
	}
	p.recent.Add(total.Pattern, total)
	p.bytes += total.Msgsize()
	for p.recent.Len() > MaxPatterns || p.bytes > MaxPatternBytes && p.recent.Len() > 1 {
		_, oldest, _ := p.recent.RemoveOldest()
		p.bytes -= oldest.Msgsize()
	}
}

// MergePatterns makes each pattern that is a key of into part of the one that it leads to,
// with its totals and its incidents.
func (l *Log) MergePatterns(into map[string]string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, total := range l.patterns.recent.Values() {
		if target, merged := into[total.Pattern]; merged {
			l.patterns.merge(total, target)
		}
	}
	for i, event := range l.events {
		if event.Deadlock == nil || into[event.Deadlock.Pattern] == "" {
			continue
		}
		moved := *event.Deadlock // readers may have the old one
		moved.Pattern = into[moved.Pattern]
		l.events[i].Deadlock, l.incidents[moved.ID] = &moved, &moved
		l.bytes += moved.Msgsize() - event.Deadlock.Msgsize()
	}
}

func (p *patternTotals) merge(part wire.Pattern, target string) {
	p.recent.Remove(part.Pattern)
	p.bytes -= part.Msgsize()
	total, known := p.recent.Peek(target)
	if !known {
		total = part
		total.Pattern, total.Count = target, 0
	}
	total.Count += part.Count
	total.FirstSeen, total.LastSeen = min(total.FirstSeen, part.FirstSeen), max(total.LastSeen, part.LastSeen)
	p.put(total)
}

// Patterns returns the totals, the pattern seen most recently first.
func (l *Log) Patterns() []wire.Pattern {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.patterns.list()
}

// PatternsOf is Patterns for only the incidents that are kept, as show gives them. It
// leaves out those for which show returns nil.
func (l *Log) PatternsOf(show func(*wire.Incident) *wire.Incident) []wire.Pattern {
	events, _ := l.Since(0, 0)
	totals := newPatternTotals()
	for _, event := range events {
		if event.Deadlock == nil {
			continue
		}
		if shown := show(event.Deadlock); shown != nil {
			totals.count(shown)
		}
	}
	return totals.list()
}

func (p *patternTotals) list() []wire.Pattern {
	totals := p.recent.Values()
	slices.Reverse(totals)
	return totals
}

// Pattern returns one pattern's totals, and whether they are kept.
func (l *Log) Pattern(pattern string) (wire.Pattern, bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.patterns.recent.Peek(pattern)
}
