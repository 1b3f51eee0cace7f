package election

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// sleep waits for d to pass, for wake, or for ctx to end.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
}

// repeat calls step until ctx ends: after each change, and at least once a period.
func repeat(ctx context.Context, changed *signal, period time.Duration, step func()) {
	for ctx.Err() == nil {
		next := changed.next()
		step()
		sleep(ctx, period, next)
	}
}

// await waits for a future, which Raft may never answer once it has shut down.
// It returns ErrClosed if ctx ends first.
func await(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipTransferInProgress) {
			return ErrNotLeader
		}
		return err
	case <-ctx.Done():
		return ErrClosed
	}
}
