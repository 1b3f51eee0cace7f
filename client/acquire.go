package client

import (
	"context"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// Fence numbers a grant. It is greater than the fence of every earlier
// conflicting grant on the key, so a resource can refuse a stale holder.
type Fence = wire.Fence

// Claim asks for one key. Exclusive, Shared and Permits make one.
type Claim = wire.Claim

// Forever makes Acquire wait until its context ends.
const Forever = never

// Exclusive claims key for one session alone.
func Exclusive(key string) Claim { return Claim{Key: key, Mode: wire.Exclusive} }

// Shared claims key along with other readers.
func Shared(key string) Claim { return Claim{Key: key, Mode: wire.Shared} }

// Permits claims count permits, in all, of a pool of limit.
func Permits(key string, limit, count int) Claim {
	return Claim{Key: key, Mode: wire.Permit, Limit: amount(limit), Count: amount(count)}
}

// amount converts n so that what is out of range stays so.
func amount(n int) uint32 { return uint32(min(max(n, 0), wire.MaxPoolLimit+1)) }

// Lock waits until the session holds key exclusively, or ctx ends. It upgrades
// a shared hold. Each Lock pairs with one Unlock, and the last frees the key.
func (s *Session) Lock(ctx context.Context, key string) (Fence, error) {
	return s.Acquire(ctx, Forever, Exclusive(key))
}

// RLock waits until the session holds key shared, or ctx ends.
func (s *Session) RLock(ctx context.Context, key string) (Fence, error) {
	return s.Acquire(ctx, Forever, Shared(key))
}

// TryLock takes key exclusively, or fails with ErrBusy if it would have to wait.
func (s *Session) TryLock(ctx context.Context, key string) (Fence, error) {
	return s.Acquire(ctx, 0, Exclusive(key))
}

// TryRLock takes key shared, or fails with ErrBusy if it would have to wait.
func (s *Session) TryRLock(ctx context.Context, key string) (Fence, error) {
	return s.Acquire(ctx, 0, Shared(key))
}

// LockAll takes all the keys exclusively in one step, and returns the highest fence.
func (s *Session) LockAll(ctx context.Context, keys ...string) (Fence, error) {
	claims := make([]Claim, len(keys))
	for i, key := range keys {
		claims[i] = Exclusive(key)
	}
	return s.Acquire(ctx, Forever, claims...)
}

// Permit waits until the session holds count permits, in all, of the pool key,
// which has limit of them.
func (s *Session) Permit(ctx context.Context, key string, limit, count int) (Fence, error) {
	return s.Acquire(ctx, Forever, Permits(key, limit, count))
}

// Acquire takes all the claims or none, and returns the highest fence. It fails
// with ErrBusy after wait, which may be 0 or Forever, and with ctx's error if
// that ends first. After any failure the session holds what it held before.
func (s *Session) Acquire(ctx context.Context, wait time.Duration, claims ...Claim) (Fence, error) {
	return s.acquireTraced(ctx, CallerSite(), wait, claims)
}

// AcquireAt is Acquire for code that knows a better site than its own: "file:line",
// with further frames on lines of their own, or any other few words.
func (s *Session) AcquireAt(ctx context.Context, site string, wait time.Duration, claims ...Claim) (Fence, error) {
	return s.acquireTraced(ctx, wire.CleanSite(site), wait, claims)
}

func (s *Session) acquireTraced(ctx context.Context, site string, wait time.Duration, claims []Claim) (fence Fence, err error) {
	err = s.client.observer.traceWait(ctx, s, site, claims, func() error {
		fence, err = s.acquire(ctx, site, wait, claims)
		return err
	})
	return fence, err
}

func (s *Session) acquire(ctx context.Context, site string, wait time.Duration, claims []Claim) (Fence, error) {
	k, err := s.callWith(wire.OpAcquire, claims)
	if err != nil {
		return 0, err
	}
	k.wait, k.site = max(wait, 0), site
	if wait > 0 {
		if err := s.family.refuseWaitForInner(k.claims); err != nil {
			return 0, err
		}
	}
	if !s.managed && s.spec.Serves != "" && wait > 0 {
		if w := workIn(ctx); w != nil && w != &s.work {
			var call *Call
			ctx, call = beginCall(ctx, "an acquire in another session", s.spec.Serves)
			defer call.End()
		}
	}
	if err := s.startAcquire(ctx, k); err != nil {
		return 0, err
	}
	return k.await(ctx)
}

// callWith makes a call that has a valid copy of the claims.
func (s *Session) callWith(op wire.Op, claims []Claim) (*call, error) {
	k := s.newCall(op)
	checked := wire.Call{Op: op, Locks: append(k.one[:0], claims...)}
	if p := checked.Validate(); p != nil {
		return nil, errorOf(p)
	}
	k.claims = checked.Locks
	size := 0
	for i := range k.claims {
		size += claimOverhead + len(k.claims[i].Key)
	}
	if size > maxClaimBytes {
		return nil, errorOf(wire.Problemf(wire.CodeTooLarge,
			"the keys take %d bytes, more than the limit of %d in one call: use fewer or shorter keys", size, maxClaimBytes))
	}
	return k, nil
}

// maxClaimBytes leaves room in a message for the largest session fields.
const maxClaimBytes = wire.MaxFrameBytes - 32<<10

func (s *Session) startAcquire(ctx context.Context, k *call) error {
	cancelled := ctx.Err()
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	switch {
	case s.err != nil:
		return s.err
	case cancelled != nil:
		return cancelled
	case s.acquiring != nil:
		return errAlreadyWaiting
	}
	k.watched = s.watches(ctx)
	s.acquiring, s.acquireDeferred = k, len(s.releasing) > 0
	if !s.acquireDeferred {
		s.client.send(k)
	}
	return nil
}

// abandonAcquire fails the acquire in progress, whose outcome is unknown, and
// undoes it. Releasing what it asked for ends its wait or frees its grant,
// whichever there is, and makes any copy still on its way stale.
func (s *Session) abandonAcquire(err error) {
	k := s.acquiring
	s.acquiring, s.acquireDeferred = nil, false
	if k.id != 0 && k.sentAs == s.id && !s.closed {
		var undo []Claim
		for _, claim := range k.claims {
			if held := s.holds.Get(claim.Key); !held.covers(claim) && held.mode != wire.Exclusive {
				undo = append(undo, held.keep(claim.Key))
			}
		}
		if len(undo) > 0 {
			release := s.newCall(wire.OpRelease)
			release.claims = undo
			release.startRelease()
		}
	}
	k.resolve(err)
}
