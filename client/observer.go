package client

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
)

// observer tells the program's log and its traces what the client does on its own.
type observer struct {
	log    *slog.Logger // nil logs nothing
	tracer atomic.Pointer[Tracer]
}

// logRerun tells that the work of s is run again, after the deadlock in err.
func (o *observer) logRerun(ctx context.Context, s *Session, attempt int, err error) {
	if o.log == nil {
		return
	}
	details := []any{"name", s.spec.Name, "attempt", attempt}
	if incident := incidentOf(err); incident != nil {
		details = append(details, "session", incident.Victim, "incident", incident.ID, "pattern", incident.Pattern, "summary", incident.Summary, "cure", incident.Cure)
	}
	o.log.WarnContext(ctx, "lockd: rerunning work that lost a deadlock", details...)
}

// logEnd tells of a session that has ended against its program's will. The caller holds the
// client's lock, for which renewals wait, so the log is written on another goroutine.
func (o *observer) logEnd(s *Session, err error) {
	if o.log != nil && s.opened && !errors.Is(err, ErrClosed) && !s.victim {
		go o.log.Error("lockd: a session can no longer count on its locks", "name", s.spec.Name, "session", s.id.String(), "err", err)
	}
}

// logDisconnect tells that the connection to a node has failed. It does not wait for the log either.
func (o *observer) logDisconnect(node string, err error) {
	if o.log != nil {
		go o.log.Warn("lockd: lost the connection to a node", "node", node, "err", err)
	}
}
