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

// Patterns returns the totals, the pattern seen most recently first.
func (l *Log) Patterns() []wire.Pattern {
	l.mu.RLock()
	defer l.mu.RUnlock()
	totals := l.patterns.recent.Values()
	slices.Reverse(totals)
	return totals
}

// Pattern returns one pattern's totals, and whether they are kept.
func (l *Log) Pattern(pattern string) (wire.Pattern, bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.patterns.recent.Peek(pattern)
}
