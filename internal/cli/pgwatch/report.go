package pgwatch

import (
	"fmt"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// A report must fit in a request's body of 1 MiB, even with its text escaped.
const (
	maxReportBytes = 700 << 10
	bytesPerWait   = 100 // of JSON, beside the texts
)

// reports is an observation as lockd is told it.
type reports struct {
	ordinary wire.SourceReport
	// protected has the waits that the watcher's role may not cancel. Whether
	// waits can be cancelled is a property of a source, so they need their own.
	protected wire.SourceReport
	byID      map[string]lockWait
	overflow  bool // the newest waits did not fit
	// ignored has an application_name for each doubt about a tag in these waits.
	ignored map[doubt]string
}

func (w lockWait) id() string { return fmt.Sprintf("%d-%d", w.Worker, w.Since.UnixMicro()) }

func (o observation) reports(source string, cancels bool, identities map[int32]identity) reports {
	r := reports{ordinary: wire.SourceReport{CanCancel: cancels}, byID: map[string]lockWait{}, ignored: map[doubt]string{}}
	name := func(pid int32) string {
		id, application := identities[pid], o.connections[pid].Application
		if id.tag != "" {
			return id.tag
		}
		if id.doubt != "" {
			r.ignored[id.doubt] = application
		}
		return untagged(source, pid, application)
	}
	size := 0
	for _, w := range reportableWaits(o.waits) {
		report := &r.ordinary
		if cancels && !w.Cancellable {
			report = &r.protected
		}
		wait := wire.SourceWait{ID: w.id(), Waiter: name(w.PID), Resource: strings.ToValidUTF8(w.Resource, "?")}
		if w.Began != nil {
			wait.StartedAt = wire.At(*w.Began)
		}
		r.byID[wait.ID] = w
		for _, blocker := range w.Blockers {
			wait.Blocker = name(blocker)
			size += bytesPerWait + len(wait.ID) + len(wait.Waiter) + len(wait.Blocker) + len(wait.Resource)
			if size > maxReportBytes {
				r.overflow = true
				return r
			}
			if wait.Blocker != wait.Waiter {
				report.Waits = append(report.Waits, wait)
			}
		}
	}
	return r
}

// untagged names a connection that stands only for itself.
func untagged(source string, pid int32, application string) string {
	switch {
	case pid == 0:
		return "a prepared transaction of " + source
	case application == "":
		return fmt.Sprintf("pid %d of %s", pid, source)
	}
	return fmt.Sprintf("%s (pid %d of %s)", application, pid, source)
}
