package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/waitgraph"
)

// syncHistoryWithin bounds the wait for this node's history to catch up. Past it,
// an answer that may lack the latest incident is of more use than none.
const syncHistoryWithin = 2 * time.Second

// askAll puts some queries, and returns their results in no order.
func (n *Node) askAll(ctx context.Context, queries []protocol.Query) ([]*protocol.Result, error) {
	answered := make(chan core.Answer, len(queries))
	ids := make([]uint64, len(queries))
	n.driver.step(func() {
		for i := range queries {
			ids[i] = n.driver.world.clients.await(answered)
			n.driver.core.Ask(waitersConn, ids[i], &queries[i])
		}
	})
	results, err := n.collect(ctx, answered, len(queries))
	if err != nil {
		n.driver.step(func() {
			for _, id := range ids {
				delete(n.driver.world.clients.waiters, id)
				n.driver.core.Hangup(waitersConn, id, wire.SessionID{})
			}
		})
	}
	return results, err
}

func (n *Node) collect(ctx context.Context, answered <-chan core.Answer, count int) ([]*protocol.Result, error) {
	results := make([]*protocol.Result, count)
	for i := range results {
		select {
		case a := <-answered:
			if a.Problem != nil {
				return nil, a.Problem
			}
			results[i] = a.Result
		case <-n.ctx.Done():
			return nil, core.ErrUnavailable
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return results, nil
}

func (n *Node) ask(ctx context.Context, query protocol.Query) (*protocol.Result, error) {
	results, err := n.askAll(ctx, []protocol.Query{query})
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// gather puts one query to every member, again if the view changes meanwhile.
func (n *Node) gather(ctx context.Context, query protocol.Query) ([]*protocol.Result, error) {
	for {
		view := read(n.driver, func() ledger.View { return n.driver.core.Cluster().Config.Active })
		// With no view yet, one query to any member waits for the first.
		queries := make([]protocol.Query, max(len(view.Members), 1))
		for i := range queries {
			queries[i] = query
			if i < len(view.Members) {
				queries[i].To = view.Members[i].ID
			}
		}
		results, err := n.askAll(ctx, queries)
		sameView := true
		for _, result := range results {
			sameView = sameView && result.View == view.Number
		}
		if sameView {
			return results, err
		}
	}
}

// Cut takes a fresh snapshot.
func (n *Node) Cut(ctx context.Context) (*waitgraph.Cut, error) {
	result, err := n.ask(ctx, protocol.Query{Kind: protocol.QueryCut})
	if err != nil {
		return nil, err
	}
	cut := result.Cut
	for i := range cut.Reports {
		r := &cut.Reports[i]
		r.Waits, r.Holdings, r.Deferred = orEmpty(r.Waits), orEmpty(r.Holdings), orEmpty(r.Deferred)
		r.Sources, r.InFlight = orEmpty(r.Sources), orEmpty(r.InFlight)
		for j := range r.Sources {
			r.Sources[j].Waits = orEmpty(r.Sources[j].Waits)
		}
	}
	return cut, nil
}

// Stuck lists what is stuck in a fresh snapshot.
func (n *Node) Stuck(ctx context.Context) ([]wire.Stuck, error) {
	return n.SelectStuck(ctx, func(*wire.Stuck) bool { return true })
}

// SelectStuck is Stuck for only what is wanted.
func (n *Node) SelectStuck(ctx context.Context, wanted func(*wire.Stuck) bool) ([]wire.Stuck, error) {
	cut, err := n.Cut(ctx)
	if err != nil {
		return nil, err
	}
	return orEmpty(waitgraph.SelectStuck(cut, n.longWait, wanted)), nil
}

// orEmpty makes a list that is [] in JSON. Decoding a peer's packet gives nil.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// Report replaces what a source reported before.
func (n *Node) Report(ctx context.Context, source, owner string, report wire.SourceReport) (wire.SourceOrders, error) {
	result, err := n.ask(ctx, protocol.Query{Kind: protocol.QuerySource, Source: &protocol.SourceQuery{Name: source, Owner: owner, Report: report}})
	if err != nil {
		return wire.SourceOrders{}, err
	}
	result.Reply.Cancel = orEmpty(result.Reply.Cancel)
	return result.Reply, nil
}

// Sources lists the sources that have reported lately, by name.
func (n *Node) Sources(ctx context.Context) ([]wire.Source, error) {
	results, err := n.gather(ctx, protocol.Query{Kind: protocol.QuerySources})
	sources := []wire.Source{}
	for _, result := range results {
		for _, s := range result.Sources {
			s.CannotSee = orEmpty(s.CannotSee)
			sources = append(sources, s)
		}
	}
	// A source that has moved to another member is silent at its former one.
	slices.SortFunc(sources, func(a, b wire.Source) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.LastReport, a.LastReport))
	})
	return slices.CompactFunc(sources, func(a, b wire.Source) bool { return a.Name == b.Name }), err
}

// SyncHistory waits until this node's history has every incident whose victim
// has been told.
func (n *Node) SyncHistory(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, syncHistoryWithin)
	defer cancel()
	state := n.driver.core.Cluster()
	for ctx.Err() == nil && read(n.driver, state.Working) {
		leader := read(n.driver, func() wire.NodeID { return state.Standing.Leader })
		result, err := n.ask(ctx, protocol.Query{Kind: protocol.QueryHistory, To: leader})
		if err == nil {
			n.awaitEvents(ctx, result.Events)
			return
		}
		select { // an election is going on
		case <-time.After(20 * time.Millisecond):
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) awaitEvents(ctx context.Context, count uint64) {
	for log := n.History(); ; {
		changed := log.Changed()
		if log.LastID() >= count {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
