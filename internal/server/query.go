package server

import (
	"context"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/waitgraph"
)

// syncHistoryWithin bounds the wait for this node's history to catch up. Past it,
// an answer that may lack the latest incident is of more use than none.
const syncHistoryWithin = 2 * time.Second

// askAll puts some queries, and returns their results in no order.
func (n *Node) askAll(ctx context.Context, queries []core.Query) ([]*core.Result, error) {
	answered := make(chan core.Answer, len(queries))
	ids := make([]uint64, len(queries))
	n.step(func() {
		for i := range queries {
			ids[i] = n.ports.await(answered)
			n.core.Ask(waitersPort, ids[i], &queries[i])
		}
	})
	results, err := n.collect(ctx, answered, len(queries))
	if err != nil {
		n.step(func() {
			for _, id := range ids {
				delete(n.ports.waiters, id)
				n.core.Hangup(waitersPort, id, wire.SessionID{})
			}
		})
	}
	return results, err
}

func (n *Node) collect(ctx context.Context, answered <-chan core.Answer, count int) ([]*core.Result, error) {
	results := make([]*core.Result, count)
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

func (n *Node) ask(ctx context.Context, query core.Query) (*core.Result, error) {
	results, err := n.askAll(ctx, []core.Query{query})
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// gather puts one query to every member, again if the view changes meanwhile.
func (n *Node) gather(ctx context.Context, query core.Query) ([]*core.Result, error) {
	for {
		view := read(n, n.core.Config).Active
		// With no view yet, one query to any member waits for the first.
		queries := make([]core.Query, max(len(view.Members), 1))
		for i := range queries {
			if queries[i] = query; i < len(view.Members) {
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
	result, err := n.ask(ctx, core.Query{Kind: core.QueryCut})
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

// orEmpty makes a list that is [] in JSON. Decoding a peer's packet gives nil.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// Report replaces what a source reported before.
func (n *Node) Report(ctx context.Context, source, owner string, report wire.SourceReport) (wire.SourceOrders, error) {
	result, err := n.ask(ctx, core.Query{Kind: core.QuerySource, Source: &core.SourceQuery{Name: source, Owner: owner, Report: report}})
	if err != nil {
		return wire.SourceOrders{}, err
	}
	return wire.SourceOrders{Cancel: orEmpty(result.Cancel)}, nil
}

// SyncHistory waits until this node's history has every incident whose victim
// has been told.
func (n *Node) SyncHistory(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, syncHistoryWithin)
	defer cancel()
	for ctx.Err() == nil && read(n, n.core.Working) {
		result, err := n.ask(ctx, core.Query{Kind: core.QueryHistory, To: read(n, n.core.Leader)})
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
