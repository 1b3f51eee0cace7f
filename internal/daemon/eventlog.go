package daemon

import (
	"context"
	"log/slog"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
)

// At most eventsPerPeriod events are logged in eventPeriod. The others are counted.
const (
	eventsPerPeriod = 20
	eventPeriod     = 10 * time.Second
)

// eventLog writes the cluster's deadlocks, inversions and stuck reports to a node's log.
type eventLog struct {
	history *history.Log
	log     *slog.Logger
	period  time.Duration
	// since is when the node started. It reads older events again from Raft.
	since wire.Instant

	last            uint64 // the last event read
	logged, leftOut int    // in this period
}

func (l *eventLog) run(ctx context.Context) {
	defer l.endPeriod()
	var periodEnds <-chan time.Time
	for {
		changed := l.history.Changed()
		events, _ := l.history.Since(l.last, 0)
		for _, event := range events {
			l.write(event)
		}
		if periodEnds == nil && l.logged > 0 {
			periodEnds = time.After(l.period)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-periodEnds:
			periodEnds = nil
			l.endPeriod()
		}
	}
}

func (l *eventLog) write(event wire.Event) {
	l.last = event.ID
	at, message, details := describeEvent(event)
	switch {
	case at < l.since:
	case l.logged == eventsPerPeriod:
		l.leftOut++
	default:
		l.logged++
		l.log.Warn(message, details...)
	}
}

func (l *eventLog) endPeriod() {
	if l.leftOut > 0 {
		l.log.Warn("more deadlocks and other events were left out of the log; see the dashboard or `lockd deadlocks`", "left_out", l.leftOut)
	}
	l.logged, l.leftOut = 0, 0
}

func describeEvent(event wire.Event) (at wire.Instant, message string, details []any) {
	switch d, s := event.Deadlock, event.Stuck; {
	case d != nil:
		details = []any{"incident", d.ID, "pattern", d.Pattern, "victim", d.Victim, "summary", d.Summary, "cure", d.Cure}
		if len(d.Cycle) > 0 && d.Cycle[0].Labels[wire.LabelTraceID] != "" {
			details = append(details, wire.LabelTraceID, d.Cycle[0].Labels[wire.LabelTraceID])
		}
		return d.Time, "deadlock", details
	case event.Inversion != nil:
		i := event.Inversion
		return i.Time, "inversion", []any{"inversion", i.ID, "summary", i.Summary, "cure", i.Cure}
	case s != nil && s.Suspected:
		return s.Time, "suspected deadlock", []any{"session", s.Session, "summary", s.Summary, "cure", s.Cure}
	case s != nil:
		return s.Time, "stuck holder", []any{"session", s.Session, "summary", s.Summary}
	}
	return 0, "", nil
}
