package client

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/lockd/lockd/api/wire"
)

// DeadlockQuery selects a page of incidents, newest first.
type DeadlockQuery struct {
	Pattern string
	Owner   string // the name of a token that opened one of its sessions
	Limit   int
	Cursor  string // Next of the page before
}

// get is a read whose query leaves out what is empty.
func get(path string, query url.Values) request {
	maps.DeleteFunc(query, func(_ string, values []string) bool { return slices.Equal(values, []string{""}) })
	return request{method: http.MethodGet, path: path, query: query}
}

func pageSize(limit int) []string {
	if limit == 0 {
		return nil
	}
	return []string{strconv.Itoa(limit)}
}

// Cluster returns the view, as one node knows it.
func (c *Client) Cluster(ctx context.Context) (wire.Cluster, error) {
	return decode[wire.Cluster](ctx, c, get("/v1/cluster", nil))
}

// Stats returns the figures of every member of the view.
func (c *Client) Stats(ctx context.Context) ([]wire.Stats, error) {
	answer, err := decode[struct{ Nodes []wire.Stats }](ctx, c, get("/v1/stats", nil))
	return answer.Nodes, err
}

// Locks returns a page of the keys that are held or waited for.
func (c *Client) Locks(ctx context.Context, q wire.LockQuery) (wire.LockPage, error) {
	query := url.Values{"key": {q.Key}, "prefix": {q.Prefix}, "owner": {q.Owner}, "limit": pageSize(q.Limit), "cursor": {q.After}}
	if q.Contended {
		query.Set("contended", "true")
	}
	if q.Blocker != (wire.SessionID{}) {
		query.Set("blocker", q.Blocker.String())
	}
	return decode[wire.LockPage](ctx, c, get("/v1/locks", query))
}

// Sessions returns a page of sessions.
func (c *Client) Sessions(ctx context.Context, q wire.SessionQuery) (wire.SessionPage, error) {
	var parent []string
	if q.Parent != (wire.SessionID{}) {
		parent = []string{q.Parent.String()}
	}
	return decode[wire.SessionPage](ctx, c, get("/v1/sessions", url.Values{
		"state": {string(q.State)}, "name": {q.Name}, "label": q.Labels, "search": {q.Search}, "owner": {q.Owner},
		"limit": pageSize(q.Limit), "cursor": {q.Cursor}, "parent": parent,
	}))
}

// Session describes one session, without renewing it.
func (c *Client) Session(ctx context.Context, id string) (wire.Session, error) {
	path, err := itemPath("/v1/sessions/", "session", id)
	if err != nil {
		return wire.Session{}, err
	}
	return decode[wire.Session](ctx, c, get(path, nil))
}

// Deadlocks returns a page of incidents.
func (c *Client) Deadlocks(ctx context.Context, q DeadlockQuery) (wire.IncidentPage, error) {
	return decode[wire.IncidentPage](ctx, c, get("/v1/deadlocks",
		url.Values{"pattern": {q.Pattern}, "owner": {q.Owner}, "limit": pageSize(q.Limit), "cursor": {q.Cursor}}))
}

// Deadlock returns one incident.
func (c *Client) Deadlock(ctx context.Context, id string) (*wire.Incident, error) {
	path, err := itemPath("/v1/deadlocks/", "id", id)
	if err != nil {
		return nil, err
	}
	return decode[*wire.Incident](ctx, c, get(path, nil))
}

// Patterns returns the incidents summed up by shape.
func (c *Client) Patterns(ctx context.Context) ([]wire.Pattern, error) {
	answer, err := decode[struct{ Patterns []wire.Pattern }](ctx, c, get("/v1/patterns", nil))
	return answer.Patterns, err
}

// Stuck returns what is stuck now: long waits, deadlocks that have no victim, and
// suspected deadlocks.
func (c *Client) Stuck(ctx context.Context) ([]wire.Stuck, error) {
	answer, err := decode[struct{ Stuck []wire.Stuck }](ctx, c, get("/v1/stuck", nil))
	return answer.Stuck, err
}

// Sources returns the systems outside lockd that have reported their waits lately.
func (c *Client) Sources(ctx context.Context) ([]wire.Source, error) {
	answer, err := decode[struct{ Sources []wire.Source }](ctx, c, get("/v1/sources", nil))
	return answer.Sources, err
}

// Graph returns the wait-for graph in a format: json (the default), dot or mermaid.
func (c *Client) Graph(ctx context.Context, format string) ([]byte, error) {
	return c.nodes.fetch(ctx, get("/v1/graph", url.Values{"format": {format}}))
}

// Snapshot returns a fresh consistent cut, as JSON.
func (c *Client) Snapshot(ctx context.Context) ([]byte, error) {
	return c.nodes.fetch(ctx, get("/v1/snapshot", nil))
}
