package dbwatch

import (
	"context"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// heartbeat is how often a report is sent while there is nothing to tell.
const heartbeat = 2 * time.Second

// Lockd takes a source's reports. A *client.Client is one.
type Lockd interface {
	Report(ctx context.Context, source string, report wire.SourceReport) (wire.SourceOrders, error)
}

// source is one name under which lockd is told of waits.
type source struct {
	lockd Lockd
	name  string

	serial    uint64    // of the last answer
	busy      bool      // lockd may have waits or aliases from it
	reported  time.Time // last, with success
	cannotSee []string  // as lockd has it
}

// report sends a report, unless it has no news and is not due. It returns the
// waits to cancel. The look must have begun after the last call returned.
func (s *source) report(ctx context.Context, report wire.SourceReport) ([]string, error) {
	busy := len(report.Waits) > 0 || len(report.Aliases) > 0
	if !busy && !s.busy && time.Since(s.reported) < heartbeat && slices.Equal(report.CannotSee, s.cannotSee) {
		return nil, nil
	}
	s.busy = s.busy || busy // a report that fails may still have arrived
	report.After = s.serial
	orders, err := s.lockd.Report(ctx, s.name, report)
	if err != nil {
		return nil, err
	}
	s.serial, s.busy, s.reported, s.cannotSee = orders.Serial, busy, time.Now(), report.CannotSee
	return orders.Cancel, nil
}

// poll returns the waits to cancel, without a look. It also gets a newer serial, so
// that the very next look can confirm what lockd has come to suspect meanwhile.
func (s *source) poll(ctx context.Context) ([]string, error) {
	const longAgo = 1 // so that lockd takes the report for an old copy, and only answers it
	if !s.busy {
		return nil, nil
	}
	orders, err := s.lockd.Report(ctx, s.name, wire.SourceReport{After: longAgo})
	if err == nil {
		s.serial = orders.Serial
	}
	return orders.Cancel, err
}
