package server

import (
	"log/slog"
	"time"

	"github.com/lockd/lockd/election"
	"github.com/lockd/lockd/internal/lockorder"
)

// Config is what one node is started with. A zero field takes its default.
type Config struct {
	Name    string // the host's name by default
	DataDir string // has no default
	// Cluster is the address of the cluster port. Port 0 picks a free one.
	Cluster string
	// Advertise is where other nodes reach the cluster port, and URL is where
	// clients reach the API.
	Advertise string
	URL       string

	Join            []string
	BootstrapExpect int
	// ListenFirst, MarkerDir, RejoinIfRemoved and OnRestart are as in election.Config.
	ListenFirst     time.Duration
	MarkerDir       string
	RejoinIfRemoved bool
	OnRestart       func(election.Restart)
	// Secrets guard the cluster port. The node speaks with the first and
	// accepts them all, which lets a rolling restart rotate them.
	Secrets []string

	// Capacity of this node: what it will take on as a home.
	MaxSessions int
	MaxHolds    int
	MaxWaiters  int // keys waited for, summed over its waiting requests
	// MaxBytes bounds the memory of the whole cluster's sessions, holds and waits,
	// all of which failures can leave on this node.
	MaxBytes int64

	// OffLoopback tells that other machines can reach the node. A new or restored
	// cluster then begins with a grace period.
	OffLoopback bool

	// StuckAfter is how long a wait with no cycle lasts before it is an event.
	StuckAfter time.Duration

	// OnNotes, unless nil, is given every note on lock order that this node makes, one
	// call at a time. By the time that the node is closed, it has had them all.
	OnNotes func([]lockorder.Note)

	Logger *slog.Logger
}
