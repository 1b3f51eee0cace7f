package router

import "github.com/lockd/lockd/api/wire"

// postponed are the calls that wait for a view, or for something else to change.
type postponed struct {
	calls    []*Call                 // oldest first
	sessions map[wire.SessionID]bool // whose later calls must wait too
	admin    bool                    // one of them is an operator's command
	due      bool                    // something has changed

	// renewals are kept apart, since a view change can gather one for every session.
	// They need no order among other calls, and do no harm if their caller has gone.
	renewals    []*Call
	renewalsDue int // how many of the oldest are yet to be routed again

	bytes, maxBytes int64
}

// maxRetriedRenewals is how many are routed again in one flush, so that grants need
// not wait for them all.
const maxRetriedRenewals = 2048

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
	p.bytes += call.size()
	if call.Op == wire.OpRenew && call.Seq == 0 {
		p.renewals = append(p.renewals, r.copyOf(call))
		return
	}
	p.calls, p.admin = append(p.calls, r.keep(call)), p.admin || call.Query.IsAdmin()
	if call.Query == nil {
		p.sessions[call.Session] = true
	}
}

// size estimates the memory that a postponed call takes.
func (c *Call) size() int64 {
	const perCall, perItem, perSourceWait = 300, 40, 400
	size := perCall + len(c.Reason)
	for i := range c.Locks {
		size += perItem + len(c.Locks[i].Key)
	}
	if c.Open != nil {
		size += perCall + len(c.Open.Labels)*2*wire.MaxLabelBytes
	}
	if c.Await != nil {
		size += perItem + len(c.Await.Call) + len(c.Await.What) + len(c.Await.Pool) + len(c.Await.Connection)
	}
	if c.Query != nil && c.Query.Source != nil {
		size += (len(c.Query.Source.Report.Waits) + len(c.Query.Source.Report.Aliases)) * perSourceWait
	}
	return int64(size)
}

// Changed tells that a postponed call may now be able to go on.
func (r *Router) Changed() { r.postponed.due = r.postponed.bytes > 0 }

// RetryDue reports whether Retry has something to do.
func (r *Router) RetryDue() bool { return r.postponed.due || r.postponed.renewalsDue > 0 }

// Retry routes the postponed calls again, if something has changed.
func (r *Router) Retry() {
	p, due := &r.postponed, r.postponed.due
	p.due = false
	if due && (p.admin || !r.mustWait(p.calls)) {
		calls := p.calls
		p.calls, p.sessions, p.admin = nil, map[wire.SessionID]bool{}, false
		r.routeAgain(calls)
	}
	if due && !r.mustWait(p.renewals) {
		p.renewalsDue = len(p.renewals)
	}
	if count := min(p.renewalsDue, maxRetriedRenewals); count > 0 {
		renewals := p.renewals[:count]
		p.renewals, p.renewalsDue = p.renewals[count:], p.renewalsDue-count
		r.routeAgain(renewals)
	}
}

func (r *Router) routeAgain(calls []*Call) {
	for _, call := range calls {
		r.postponed.bytes -= call.size()
		if !call.abandoned {
			r.forget(call)
			r.route(call)
		}
	}
	clear(calls)
}

// mustWait reports whether routing would only postpone all the calls again. Much
// changes during a view change, and a great many may be waiting for its end.
func (r *Router) mustWait(calls []*Call) bool {
	c := r.cluster
	return len(calls) == 0 || c.Changing() && !c.DownFor(r.timing.GiveUp) && c.Now.Sub(calls[0].postponedAt) < r.timing.GiveUp
}
