package api

import (
	"context"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/server"
	"github.com/lockd/lockd/internal/teams"
	"github.com/lockd/lockd/waitgraph"
)

// Backend is the node behind the API. Every error is a *wire.Problem or the
// context's, and every argument has been validated.
type Backend interface {
	// Do makes one call, and hangs up on it if ctx ends first. It draws the id
	// of a session that the call opens, unless the call gives one.
	Do(ctx context.Context, call *wire.Call) wire.Answer
	// Connect opens a connection for many calls.
	Connect(client server.Client) *server.Conn

	// SetTeams tells how the names of the node's tokens share it.
	SetTeams(all teams.Teams)

	Locks(ctx context.Context, query wire.LockQuery) (wire.LockPage, error)
	Sessions(ctx context.Context, query wire.SessionQuery) (wire.SessionPage, error)
	// Cut takes a fresh snapshot.
	Cut(ctx context.Context) (*waitgraph.Cut, error)
	// SelectStuck lists what is wanted of all that is stuck in a fresh snapshot.
	SelectStuck(ctx context.Context, wanted func(*wire.Stuck) bool) ([]wire.Stuck, error)
	// Stats returns the figures of every member of the view.
	Stats(ctx context.Context) ([]wire.Stats, error)
	// Report replaces what a source reported before. The source belongs to
	// owner until it is forgotten.
	Report(ctx context.Context, source, owner string, report wire.SourceReport) (wire.SourceOrders, error)
	// Sources lists the sources that have reported lately.
	Sources(ctx context.Context) ([]wire.Source, error)

	// SyncHistory waits until this node's history has every incident whose
	// victim has been told. While no view is active it returns at once.
	SyncHistory(ctx context.Context)

	// Orders has the inversions.
	Orders() *server.Orders

	Cluster() wire.Cluster
	// Ready returns nil if clients can use the node, or else why not.
	Ready() error
	// Alive returns nil unless the node is stuck, and Warning what slows it down
	// or "". Neither blocks. Alive's error is plain text.
	Alive() error
	Warning() string
	// Remove takes a node, by name or id, out of the cluster for good.
	Remove(ctx context.Context, node string) error
	EndGrace(ctx context.Context) error
}
