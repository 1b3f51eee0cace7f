package client

import (
	"context"
	"net/http"

	"github.com/lockd/lockd/api/wire"
)

// Inversions returns the lock orders that could deadlock, newest first. It takes in every
// lock that was asked for before the call.
func (c *Client) Inversions(ctx context.Context) ([]wire.Inversion, error) {
	answer, err := decode[struct{ Inversions []wire.Inversion }](ctx, c, get("/v1/inversions", nil))
	return answer.Inversions, err
}

// DismissInversion ends an inversion, until other code takes the same order.
func (c *Client) DismissInversion(ctx context.Context, id string) error {
	path, err := itemPath("/v1/inversions/", "id", id)
	if err != nil {
		return err
	}
	_, err = c.nodes.fetch(ctx, request{method: http.MethodDelete, path: path})
	return err
}
