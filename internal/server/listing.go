package server

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/protocol"
)

// Locks lists one page of the cluster's locks.
func (n *Node) Locks(ctx context.Context, query wire.LockQuery) (wire.LockPage, error) {
	limit := query.Limit
	query.Limit++ // to learn whether there is a next page
	results, err := n.gather(ctx, protocol.Query{Kind: protocol.QueryLocks, Locks: query})
	if err != nil {
		return wire.LockPage{}, err
	}
	page := mergeLocks(results, limit)
	if query.Key != "" {
		page.Next = ""
	}
	if !query.Contended && query.Owner == "" || len(page.Locks) == 0 {
		return page, nil
	}
	// Only some homes knew that these keys are contended, or are the owner's.
	keys := make([]string, len(page.Locks))
	for i, lock := range page.Locks {
		keys[i] = lock.Key
	}
	if results, err = n.gather(ctx, protocol.Query{Kind: protocol.QueryKeys, Keys: keys}); err != nil {
		return wire.LockPage{}, err
	}
	whole := mergeLocks(results, limit)
	page.Next = cmp.Or(whole.Next, page.Next)
	page.Locks = slices.DeleteFunc(whole.Locks, func(lock wire.Lock) bool { return query.Contended && len(lock.Waiters) == 0 })
	return page, nil
}

// onePage cuts the members' merged entries to a page, and reports whether more may
// follow. A member stops once its own entries fill a page, so the merged page
// fills no later, and misses nothing.
func onePage[T any](entries []T, limit int, size func(*T) int) (page []T, more bool) {
	filled := 0
	for i := range min(len(entries), limit) {
		filled += size(&entries[i])
		if filled >= wire.MaxPageBytes {
			return entries[:i+1], true
		}
	}
	return entries[:min(len(entries), limit)], len(entries) > limit
}

func mergeLocks(results []*protocol.Result, limit int) wire.LockPage {
	byKey := map[string]wire.Lock{}
	holdersByHome := map[string][][]wire.Holder{}
	for _, result := range results {
		for _, part := range result.Locks {
			lock := byKey[part.Key]
			byKey[part.Key] = wire.Lock{Key: part.Key, Holders: append(lock.Holders, part.Holders...), Waiters: append(lock.Waiters, part.Waiters...)}
			if len(part.Holders) > 0 {
				holdersByHome[part.Key] = append(holdersByHome[part.Key], part.Holders)
			}
		}
	}
	merged := slices.SortedFunc(maps.Values(byKey), func(a, b wire.Lock) int { return cmp.Compare(a.Key, b.Key) })
	locks, more := onePage(merged, limit, (*wire.Lock).Msgsize)
	for i, lock := range locks {
		slices.SortFunc(lock.Waiters, func(a, b wire.Waiter) int { return a.Ticket.Compare(b.Ticket) })
		locks[i] = wire.Lock{Key: lock.Key, Holders: orEmpty(latestHolders(holdersByHome[lock.Key])), Waiters: orEmpty(lock.Waiters)}
	}
	page := wire.LockPage{Locks: orEmpty(locks)}
	if more {
		page.Next = locks[len(locks)-1].Key
	}
	return page
}

// latestHolders merges what each home said of one key's holders, in order of fence.
//
// The members do not answer at one instant, so a key that changes hands meanwhile
// is reported by both homes. The home with the highest fence is then right. One
// home's holders are always true together: they conflict only if one borrowed the key.
func latestHolders(homes [][]wire.Holder) []wire.Holder {
	if len(homes) == 0 {
		return nil
	}
	for _, holders := range homes {
		slices.SortFunc(holders, byFence)
	}
	slices.SortFunc(homes, func(a, b []wire.Holder) int { return byFence(b[len(b)-1], a[len(a)-1]) })
	held := map[wire.Mode]bool{}
	for _, h := range homes[0] {
		held[h.Mode] = true
	}
	others := slices.Concat(homes[1:]...)
	for mode := range held {
		others = slices.DeleteFunc(others, func(h wire.Holder) bool { return h.Mode.ConflictsWith(mode) })
	}
	return slices.SortedFunc(slices.Values(append(others, homes[0]...)), byFence)
}

// byFence puts a lender before its borrowers, who have the same fence.
func byFence(a, b wire.Holder) int {
	return cmp.Or(cmp.Compare(a.Fence, b.Fence), cmp.Compare(a.Since, b.Since), cmp.Compare(a.Session, b.Session))
}

// Sessions lists one page of the cluster's sessions.
func (n *Node) Sessions(ctx context.Context, query wire.SessionQuery) (wire.SessionPage, error) {
	limit := query.Limit
	query.Limit++
	results, err := n.gather(ctx, protocol.Query{Kind: protocol.QuerySessions, Sessions: query})
	if err != nil {
		return wire.SessionPage{}, err
	}
	page := wire.SessionPage{Sessions: []wire.Session{}}
	for _, result := range results {
		page.Sessions = append(page.Sessions, result.Sessions...)
	}
	// Ids are hexadecimal with a nonce of fixed width, so this is SessionID's order.
	slices.SortFunc(page.Sessions, func(a, b wire.Session) int { return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID)) })
	sessions, more := onePage(page.Sessions, limit, (*wire.Session).Msgsize)
	page.Sessions = sessions
	if more {
		page.Next = sessions[len(sessions)-1].ID
	}
	return page, nil
}

// Stats returns the figures of every member of the view.
func (n *Node) Stats(ctx context.Context) ([]wire.Stats, error) {
	results, err := n.gather(ctx, protocol.Query{Kind: protocol.QueryStats})
	stats := make([]wire.Stats, len(results))
	for i, result := range results {
		stats[i] = *result.Stats
	}
	slices.SortFunc(stats, func(a, b wire.Stats) int { return cmp.Compare(a.Node, b.Node) })
	return stats, err
}

// LocalStats returns this node's figures.
func (n *Node) LocalStats() wire.Stats { return read(n.driver, n.driver.core.Stats) }
