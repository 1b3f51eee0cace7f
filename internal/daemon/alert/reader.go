package alert

import (
	"log/slog"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
)

// reader walks the history for one receiver, and accounts for what is lost.
type reader struct {
	log      *history.Log
	receiver *receiver
	logger   *slog.Logger
	last     uint64 // the last event read

	loggedAt time.Time
}

// next returns up to limit unread events, or all of them if limit is 0.
func (r *reader) next(limit int) []wire.Event {
	events, gap := r.log.Since(r.last, limit)
	if len(events) == 0 {
		return nil
	}
	if gap {
		r.countLost(events[0].ID - r.last - 1)
	}
	r.last = events[len(events)-1].ID
	return events
}

// countLost counts events that left the history before the receiver took them.
func (r *reader) countLost(count uint64) {
	total := r.receiver.dropped.Add(count)
	if time.Since(r.loggedAt) >= logEvery {
		r.loggedAt = time.Now()
		r.logger.Error("alerts dropped: the receiver is further behind than the history reaches", "dropped", total)
	}
}
