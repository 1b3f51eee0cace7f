package router

import "github.com/lockd/lockd/api/wire"

// postponed are the calls that wait for a view, or for something else to change.
type postponed struct {
	calls    []*Call // oldest first
	sessions map[wire.SessionID]bool
	admin    bool // one of them is an operator's command
	due      bool // something has changed

	bytes, maxBytes int64
}

func (p *postponed) hasSessionOf(call *Call) bool {
	return len(p.calls) > 0 && call.Query == nil && p.sessions[call.Session]
}

// Postpone keeps a call until something changes, or Timing.GiveUp has passed.
func (r *Router) Postpone(call *Call) {
	p, now := &r.postponed, r.cluster.Now
	if call.postponedAt == 0 {
		call.postponedAt = now
	}
	// An operator's command is what mends a cluster that has long had no view.
	hopeless := r.cluster.DownFor(r.timing.GiveUp) && !call.Query.IsAdmin()
	if hopeless || now.Sub(call.postponedAt) >= r.timing.GiveUp || p.bytes >= p.maxBytes {
		r.Refuse(call.Caller)
		return
	}
	p.calls = append(p.calls, r.keep(call))
	p.bytes, p.admin = p.bytes+call.size(), p.admin || call.Query.IsAdmin()
	if call.Query == nil {
		p.sessions[call.Session] = true
	}
}

// size estimates the memory that a postponed call takes.
func (c *Call) size() int64 {
	const perCall, perItem, perSourceWait = 400, 40, 400
	size := perCall + len(c.Reason)
	for i := range c.Locks {
		size += perItem + len(c.Locks[i].Key)
	}
	if c.Open != nil {
		size += perCall + len(c.Open.Labels)*2*wire.MaxLabelBytes
	}
	if c.Await != nil {
		size += perItem + len(c.Await.Call) + len(c.Await.What)
	}
	if c.Query != nil && c.Query.Source != nil {
		size += len(c.Query.Source.Report.Waits) * perSourceWait
	}
	return int64(size)
}

// Changed tells that a postponed call may now be able to go on.
func (r *Router) Changed() { r.postponed.due = len(r.postponed.calls) > 0 }

// RetryDue reports whether Retry has something to do.
func (r *Router) RetryDue() bool { return r.postponed.due }

// Retry routes the postponed calls again, if something has changed.
func (r *Router) Retry() {
	p := &r.postponed
	due := p.due
	p.due = false
	if !due || r.mustAllWait() {
		return
	}
	calls := p.calls
	*p = postponed{sessions: map[wire.SessionID]bool{}, maxBytes: p.maxBytes}
	for _, call := range calls {
		if !call.abandoned {
			r.forget(call)
			r.route(call)
		}
	}
}

// mustAllWait reports whether routing would only postpone every call again. Much
// changes during a view change, and a great many calls may be waiting for its end.
func (r *Router) mustAllWait() bool {
	c, p := r.cluster, &r.postponed
	return c.Changing() && !p.admin && !c.DownFor(r.timing.GiveUp) && c.Now.Sub(p.calls[0].postponedAt) < r.timing.GiveUp
}
