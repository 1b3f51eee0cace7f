package client

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// Abort ends a session's wait and its renewals. With force, its locks are freed
// at once, though its work may still be running.
func (c *Client) Abort(ctx context.Context, session, reason string, force bool) error {
	path, err := itemPath("/v1/sessions/", "session", session)
	if err != nil {
		return err
	}
	body := map[string]any{"reason": reason, "force": force}
	_, err = c.nodes.fetch(ctx, request{method: http.MethodPost, path: path + "/abort", body: body})
	return err
}

// RemoveNode takes a node, by name or id, out of the cluster for good.
func (c *Client) RemoveNode(ctx context.Context, node string) error {
	path, err := itemPath("/v1/cluster/nodes/", "node", node)
	if err != nil {
		return err
	}
	_, err = c.nodes.fetch(ctx, request{method: http.MethodDelete, path: path})
	return err
}

// EndGrace lets the cluster grant again before the leases of lost sessions have run out.
func (c *Client) EndGrace(ctx context.Context) error {
	_, err := c.nodes.fetch(ctx, request{method: http.MethodPost, path: "/v1/cluster/end-grace"})
	return err
}

// Report replaces all that a source outside lockd reported before, and returns
// the waits that it must end. Look afresh for each report, and only after the last
// call has returned, even with an error. Report fills in After if it is 0, so that
// a copy which a proxy makes does not count.
func (c *Client) Report(ctx context.Context, source string, report wire.SourceReport) (wire.SourceOrders, error) {
	path, err := itemPath("/v1/sources/", "source", source)
	if err != nil {
		return wire.SourceOrders{}, err
	}
	if report.Waits == nil {
		report.Waits = []wire.SourceWait{}
	}
	if last, known := c.nodes.serials.Load(path); known && report.After == 0 {
		report.After = last.(uint64)
	}
	orders, err := decode[wire.SourceOrders](ctx, c, request{once: true, method: http.MethodPut, path: path, body: report})
	if err == nil {
		c.nodes.serials.Store(path, orders.Serial)
	}
	return orders, err
}

// itemPath is the path of one item of a collection.
func itemPath(collection, field, name string) (string, error) {
	name = strings.TrimSpace(name)
	if name == "" {
		return "", errorOf(wire.Invalid(field, "it cannot be empty"))
	}
	return collection + url.PathEscape(name), nil
}
