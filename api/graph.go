package api

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/lockd/lockd/api/scope"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

const dotType = "text/vnd.graphviz"

func (s *Server) getSnapshot(r request) *wire.Problem {
	return r.result(cutFor(r.context(), s.backend, r.caller.scope))
}

// cutFor takes a fresh snapshot of what is in a scope.
func cutFor(ctx context.Context, backend Backend, within wire.Scope) (*waitgraph.Cut, error) {
	cut, err := backend.Cut(ctx)
	if err != nil {
		return nil, err
	}
	return scope.Cut(within, cut), nil
}

type stuckList struct {
	Stuck []wire.Stuck `json:"stuck"`
}

func (s *Server) listStuck(r request) *wire.Problem {
	owner := owner(r.query)
	stuck, err := s.backend.SelectStuck(r.context(), func(e *wire.Stuck) bool {
		return (owner == "" || e.HasOwner(owner)) && scope.HasStuck(r.caller.scope, e)
	})
	return r.result(stuckList{scope.Stuck(r.caller.scope, stuck)}, err)
}

func (s *Server) getGraph(r request) *wire.Problem {
	format := word(r.query.Get("format"))
	if format != "" && format != "json" && format != "dot" && format != "mermaid" {
		return wire.Invalid("format", "%.40q is not a format: use json, dot or mermaid", format)
	}
	cut, err := cutFor(r.context(), s.backend, r.caller.scope)
	if err != nil {
		return problemOf(err)
	}
	switch graph := waitgraph.Merge(cut); format {
	case "dot":
		r.send(http.StatusOK, []string{dotType + "; charset=utf-8"}, []byte(graph.DOT()))
	case "mermaid":
		r.send(http.StatusOK, []string{"text/plain; charset=utf-8"}, []byte(graph.Mermaid()))
	default:
		return r.reply(http.StatusOK, graph)
	}
	return nil
}

// An overview is reused for overviewPace times as long as it took to make,
// within these bounds. However many dashboards are open, and however large the
// graph, they then take a small share of a node's time.
const (
	overviewPace   = 50
	minOverviewAge = 250 * time.Millisecond
	maxOverviewAge = 5 * time.Second
)

// sharedOverview is the latest overview, and the making of the next.
type sharedOverview struct {
	making singleflight.Group
	latest atomic.Pointer[datedOverview]
}

type datedOverview struct {
	overview *waitgraph.Overview
	made     time.Time
	expires  time.Time
}

func (s *Server) getOverview(r request) *wire.Problem {
	shared, within := &s.overview, r.caller.scope
	if !within.IsAll() {
		shared = &r.caller.overview
	}
	select {
	case made := <-shared.making.DoChan("", func() (any, error) { return s.recentOverview(shared, within) }):
		if made.Err != nil {
			return problemOf(made.Err)
		}
		recent := made.Val.(*datedOverview)
		r.Header("Age", strconv.Itoa(int(time.Since(recent.made).Seconds())))
		return r.reply(http.StatusOK, recent.overview)
	case <-r.context().Done():
		return errLeaving
	}
}

func (s *Server) recentOverview(shared *sharedOverview, within wire.Scope) (any, error) {
	began := time.Now()
	if latest := shared.latest.Load(); latest != nil && began.Before(latest.expires) {
		return latest, nil
	}
	// Not a caller's context: the first to leave must not fail the others.
	ctx, cancel := context.WithTimeout(s.serving, requestTimeout)
	defer cancel()
	cut, err := cutFor(ctx, s.backend, within)
	if err != nil {
		return nil, err
	}
	overview := waitgraph.Summarize(cut)
	age := min(max(overviewPace*time.Since(began), minOverviewAge), maxOverviewAge)
	latest := &datedOverview{overview, began, time.Now().Add(age)}
	shared.latest.Store(latest)
	return latest, nil
}
