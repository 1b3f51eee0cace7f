package client

import (
	"context"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// Unlock pairs with one acquire of each key, in any mode, and frees a key that has
// none left. Until then the key stays in the strongest mode that it was taken in.
// A key that is not held is no error. If ctx ends first, the client goes on trying
// in the background, so the keys must be taken as unlocked.
func (s *Session) Unlock(ctx context.Context, keys ...string) error {
	switch len(keys) {
	case 0:
		return nil
	case 1:
		return s.release(ctx, Claim{Key: keys[0]})
	}
	// LockAll takes a key once however often it names it.
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	claims := make([]Claim, len(keys))
	for i, key := range keys {
		claims[i].Key = key
	}
	return s.release(ctx, claims...)
}

// Downgrade turns one exclusive acquire of key into a shared one. When none is
// left, the hold becomes shared, with the same fence.
func (s *Session) Downgrade(ctx context.Context, key string) error {
	return s.release(ctx, Shared(key))
}

// KeepPermits gives back all but count of the session's permits of the pool key,
// however many acquires took them.
func (s *Session) KeepPermits(ctx context.Context, key string, count int) error {
	if count < 0 {
		return errorOf(wire.Invalid("count", "%d is out of range: give 0 or more", count))
	}
	return s.release(ctx, Permits(key, 0, count))
}

// release gives up each claim's key, but for what the claim keeps.
func (s *Session) release(ctx context.Context, claims ...Claim) error {
	k, err := s.callWith(wire.OpRelease, claims)
	if err != nil {
		return err
	}
	s.client.mu.Lock()
	k.claims = slices.DeleteFunc(k.claims, func(claim Claim) bool { return !s.holds.give(claim) })
	needed := !s.closed && len(k.claims) > 0
	if needed {
		k.watched = s.watches(ctx)
		k.overtakeAcquire()
		k.startRelease()
	}
	err = s.err
	s.client.mu.Unlock()
	if needed && err == nil {
		_, err = k.await(ctx)
	}
	return err
}

// overtakeAcquire handles a release of a key that another goroutine is acquiring.
// The release would free that grant too, so the acquire is made again after it.
func (k *call) overtakeAcquire() {
	s := k.session
	acquire := s.acquiring
	if acquire == nil || s.acquireDeferred {
		return
	}
	released := make(map[string]bool, len(k.claims))
	for _, claim := range k.claims {
		released[claim.Key] = true
	}
	if !slices.ContainsFunc(acquire.claims, func(claim Claim) bool { return released[claim.Key] }) {
		return
	}
	c, same := s.client, func(other *call) bool { return other == acquire }
	if cn := s.conn; cn != nil {
		delete(cn.pending, acquire.id)
		cn.queue = slices.DeleteFunc(cn.queue, same)
	}
	c.queue, c.delayed = slices.DeleteFunc(c.queue, same), slices.DeleteFunc(c.delayed, same)
	acquire.uncertain, s.acquireDeferred = true, true
}

func (k *call) startRelease() {
	s := k.session
	s.releasing = append(s.releasing, k)
	s.client.send(k)
}
