package client

import (
	"context"

	"github.com/lockd/lockd/api/wire"
)

// Unlock releases the keys, however they are held. A key that is not held is no
// error. If ctx ends first, the client goes on trying in the background, so the
// keys must be taken as released.
func (s *Session) Unlock(ctx context.Context, keys ...string) error {
	switch len(keys) {
	case 0:
		return nil
	case 1:
		return s.release(ctx, Claim{Key: keys[0]})
	}
	claims := make([]Claim, len(keys))
	for i, key := range keys {
		claims[i].Key = key
	}
	return s.release(ctx, claims...)
}

// Downgrade turns an exclusive hold into a shared one, with the same fence.
func (s *Session) Downgrade(ctx context.Context, key string) error {
	return s.release(ctx, Shared(key))
}

// KeepPermits gives back all but count of the session's permits of the pool key.
func (s *Session) KeepPermits(ctx context.Context, key string, count int) error {
	switch {
	case count < 0:
		return errorOf(wire.Invalid("count", "%d is out of range: give 0 or more", count))
	case count == 0:
		return s.Unlock(ctx, key)
	}
	return s.release(ctx, Permits(key, 0, count))
}

// release lowers each claim's key to what the claim keeps.
func (s *Session) release(ctx context.Context, claims ...Claim) error {
	k, err := s.callWith(wire.OpRelease, claims)
	if err != nil {
		return err
	}
	s.client.mu.Lock()
	if s.joined {
		k.spareInherited()
	}
	needed := !s.closed && s.id.Origin != 0 && len(k.claims) > 0
	if needed {
		k.watched = s.watches(ctx)
		k.startRelease()
	}
	err = s.err
	s.client.mu.Unlock()
	if needed && err == nil {
		_, err = k.await(ctx)
	}
	return err
}

func (k *call) startRelease() {
	s := k.session
	for _, claim := range k.claims {
		s.holds.lower(claim)
	}
	s.releasing = append(s.releasing, k)
	s.client.send(k)
}
