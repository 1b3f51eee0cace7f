package lockmgr

import (
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// A listing first sorts in what is new since the last one, this many at a time.
const indexBudget = 4096

// scanBudget is how many sessions and holds a listing looks at in one go.
const scanBudget = 4096

// Locks returns this node's holders and waiters of the first query.Limit keys
// that query selects and that have either. Under Contended, unless there is an Owner,
// the keys are those with a local waiter. If it stops early, rest is the query for
// the remainder: ask that after other inputs have had a turn.
func (m *Manager) Locks(query wire.LockQuery) (locks []wire.Lock, rest *wire.LockQuery) {
	switch {
	case query.Blocker != wire.SessionID{}:
		return m.LocksOf(keysBlockedBy(m.sessions.byID.get(query.Blocker), query)), nil
	case query.Contended && query.Owner == "":
		return m.LocksOf(contendedKeys(&m.acquirer.waits, query)), nil
	case query.Key != "":
		if k := m.table.keys.get(query.Key); k != nil && selects(query, k.name) && k.concerns(query.Owner) {
			locks, _ = m.table.appendLock(nil, 0, k)
		}
		return locks, nil
	}
	ready := m.table.inUse.catchUp(indexBudget)
	if !ready {
		return nil, &query
	}
	budget := scanBudget + query.Limit
	for k := range m.table.keysFor(query) {
		if k.concerns(query.Owner) && (k.queue != nil || !query.Contended) {
			locks, query.Filled = m.table.appendLock(locks, query.Filled, k)
		}
		budget--
		switch {
		case len(locks) == query.Limit || query.Filled >= wire.MaxPageBytes:
			return locks, nil
		case budget == 0:
			query.After, query.Limit = k.name, query.Limit-len(locks)
			return locks, &query
		}
	}
	return locks, nil
}

// keysFor yields, in order, the sorted keys whose names a query selects.
func (t *table) keysFor(query wire.LockQuery) iter.Seq[*key] {
	prefixes := query.Scope.Prefixes
	if query.Scope.HasKey(query.Prefix) {
		prefixes = []string{query.Prefix}
	}
	return func(yield func(*key) bool) {
		more := true
		for _, prefix := range prefixes {
			if !more || !strings.HasPrefix(prefix, query.Prefix) {
				continue
			}
			t.inUse.sorted.AscendGreaterOrEqual(&key{name: max(prefix, query.After)}, func(k *key) bool {
				if !strings.HasPrefix(k.name, prefix) {
					return false
				}
				more = k.name == query.After || yield(k)
				return more
			})
		}
	}
}

func selects(query wire.LockQuery, name string) bool {
	return name > query.After && strings.HasPrefix(name, query.Prefix) && (query.Key == "" || query.Key == name) && query.Scope.HasKey(name)
}

// concerns reports whether a session of an owner, or of anyone if that is "", may hold
// k or wait for it here.
func (k *key) concerns(owner string) bool {
	if owner == "" {
		return true
	}
	for h := range k.holders.all() {
		if h.session.Owner == owner {
			return true
		}
	}
	if k.queue == nil {
		return false
	}
	for _, claims := range append(k.queue.local[:], k.queue.borrowing) {
		for c := range claims.all() {
			if c.request.session.Owner == owner && !c.request.try {
				return true
			}
		}
	}
	return false
}

func contendedKeys(waits *waits, query wire.LockQuery) []string {
	names := map[string]bool{}
	for r := range waits.all() {
		for _, c := range r.needed {
			if !r.try && selects(query, c.Key) {
				names[c.Key] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))[:min(len(names), query.Limit)]
}

// keysBlockedBy returns the keys of s that are waited for. s is nil on any node but its home.
func keysBlockedBy(s *session, query wire.LockQuery) (names []string) {
	if s == nil {
		return nil
	}
	for h := range s.holds.all() {
		if h.key.queue != nil && selects(query, h.key.name) && h.key.concerns(query.Owner) {
			names = append(names, h.key.name)
		}
	}
	slices.Sort(names)
	return names[:min(len(names), query.Limit)]
}

// LocksOf returns this node's holders and waiters of the named keys, or of
// as many as fill a page.
func (m *Manager) LocksOf(names []string) []wire.Lock {
	var locks []wire.Lock
	filled := 0
	for _, name := range names {
		if k := m.table.keys.get(name); k != nil && filled < wire.MaxPageBytes {
			locks, filled = m.table.appendLock(locks, filled, k)
		}
	}
	return locks
}

func (t *table) appendLock(locks []wire.Lock, filled int, k *key) ([]wire.Lock, int) {
	lock := wire.Lock{Key: k.name}
	for h := range k.holders.all() {
		lock.Holders = append(lock.Holders, t.holdings.asHolder(h))
	}
	if k.queue != nil {
		lock.Waiters = appendWaiters(nil, &k.queue.borrowing)
		for i := range k.queue.local {
			lock.Waiters = appendWaiters(lock.Waiters, &k.queue.local[i])
		}
	}
	if lock.Holders == nil && lock.Waiters == nil {
		return locks, filled
	}
	return append(locks, lock), filled + lock.Msgsize()
}

func appendWaiters(waiters []wire.Waiter, claims *list[claim]) []wire.Waiter {
	for c := range claims.all() {
		r := c.request
		if r.try {
			continue
		}
		waiter := wire.Waiter{
			Session: r.session.id.String(), Name: r.session.Name, Owner: r.session.Owner, Labels: r.session.labels(), Site: r.site.String(),
			Mode: c.mode, Limit: c.limit, Count: c.count, Since: r.since, Ticket: r.ticket,
		}
		if c.borrows && r.ticket.Time >= 0 { // it is ahead of the queue
			waiter.Ticket.Time += math.MinInt64
		}
		waiters = append(waiters, waiter)
	}
	return waiters
}

// Sessions returns the first query.Limit sessions after the cursor that query
// selects. It looks at a bounded number in one go. If it stops early, rest is the
// query for the remainder: ask that after other inputs have had a turn.
func (m *Manager) Sessions(query wire.SessionQuery) (sessions []wire.Session, rest *wire.SessionQuery) {
	ready := m.sessions.index.catchUp(indexBudget)
	if !ready {
		return nil, &query
	}
	after, _ := wire.ParseSessionID(query.Cursor)
	query.Search = strings.ToLower(query.Search)
	budget := scanBudget
	m.sessions.index.sorted.AscendGreaterOrEqual(&session{id: after}, func(s *session) bool {
		if s.id != after && s.matches(query) && s.isIn(query.Scope, &budget) {
			sessions = append(sessions, m.sessions.describe(s))
			budget -= min(s.holdCount, wire.MaxListedLocks)
			query.Limit--
			query.Filled += sessions[len(sessions)-1].Msgsize()
			if query.Filled >= wire.MaxPageBytes {
				query.Limit = 0
			}
		}
		budget--
		if budget <= 0 && query.Limit > 0 {
			query.Cursor, rest = s.id.String(), &query
		}
		return query.Limit > 0 && rest == nil
	})
	return sessions, rest
}

func (s *session) matches(query wire.SessionQuery) bool {
	if query.State != "" && query.State != s.state() || query.Name != "" && query.Name != s.Name || query.Owner != "" && query.Owner != s.Owner {
		return false
	}
	if query.Parent != (wire.SessionID{}) && (s.parent() == nil || s.parent().id != query.Parent) {
		return false
	}
	for _, label := range query.Labels {
		name, want, hasValue := strings.Cut(label, "=")
		if value, ok := s.labels()[name]; !ok || hasValue && value != want {
			return false
		}
	}
	return query.Search == "" ||
		strings.Contains(strings.ToLower(s.Name), query.Search) || strings.Contains(s.id.String(), query.Search)
}

// isIn reports whether s is the scope's own, or would be listed with one of its keys. It
// takes what it looks at from budget.
func (s *session) isIn(scope wire.Scope, budget *int) bool {
	if scope.IsAll() || s.Owner == scope.Owner {
		return true
	}
	*budget -= min(s.holdCount, wire.MaxListedLocks)
	listed := 0
	for h := range s.holds.all() {
		if listed == wire.MaxListedLocks {
			break
		}
		if scope.HasKey(h.key.name) {
			return true
		}
		listed++
	}
	return s.request != nil && slices.ContainsFunc(s.request.needed, func(c wire.Claim) bool { return scope.HasKey(c.Key) })
}

func (s *session) state() wire.State {
	switch {
	case s.lingers():
		return wire.Lingering
	case s.abort != nil:
		return wire.Aborted
	case s.request != nil:
		return wire.Waiting
	}
	return wire.Active
}

func (ss *sessions) describe(s *session) wire.Session {
	info := wire.Session{
		ID: s.id.String(), Name: s.Name, TTL: s.TTL, Priority: s.Priority, Labels: s.labels(),
		OnDeadlock: "keep", StartedAt: s.StartedAt, Owner: s.Owner, Durable: s.IsDurable(), Node: ss.node, State: s.state(),
		Locks: make([]wire.Hold, 0, min(s.holdCount, wire.MaxListedLocks)), LockCount: s.holdCount,
		WaitingFor: []wire.Claim{}, ValidForMS: s.expires.Sub(ss.leases.now()).Std().Milliseconds(),
	}
	if s.ReleaseOnDeadlock {
		info.OnDeadlock = "release"
	}
	for h := range s.holds.all() {
		if len(info.Locks) == wire.MaxListedLocks {
			break
		}
		info.Locks = append(info.Locks, ss.table.holdings.describeWithSite(h))
	}
	info.Children, info.Serves = s.childCount(), s.Serves != ""
	if parent := s.parent(); parent != nil {
		info.Parent = parent.id.String()
	}
	info.Connections = int(s.checkoutCount)
	for w := range s.awaits.all() {
		if w.isCheckout() {
			continue
		}
		if len(info.Awaits) == wire.MaxListedWaits {
			break
		}
		info.Awaits = append(info.Awaits, wire.DeclaredWait{What: w.describe(), Certain: !w.uncertain, Since: w.since, Site: w.site.String()})
	}
	if r := s.request; r != nil {
		info.WaitingFor, info.Waited, info.ValidForMS = r.needed, ss.clock.now.Sub(r.since), s.TTL.Std().Milliseconds()
		info.WaitingSite = r.site.String()
	}
	if s.Span != nil {
		s.describeSpan(&info, ss.clock.now)
	}
	if s.abort != nil {
		info.Reason, info.FreedBecause = s.abort.Reason, s.abort.Freed
		if s.abort.Incident != nil {
			info.Incident = s.abort.Incident.ID
		}
	}
	return info
}

func (s *session) describeSpan(info *wire.Session, now wire.Instant) {
	info.AtLeast, info.AtMost = s.Span.AtLeast, s.Span.AtMost
	info.ValidForMS = min(info.ValidForMS, s.withinAtMost(s.TTL, now).Std().Milliseconds())
	if !s.lingers() {
		return
	}
	info.LeftBy, info.ValidForMS = s.Span.LeftBy.String(), 0
	for _, h := range info.Locks {
		info.ValidForMS = max(info.ValidForMS, h.Since.Add(s.Span.AtLeast).Sub(now).Std().Milliseconds())
	}
}
