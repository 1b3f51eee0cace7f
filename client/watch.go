package client

import "context"

// watchAfter is how many calls in a row must bring one context before it is watched.
const watchAfter = 4

// watch cancels a session's calls when the context that they keep bringing ends.
//
// Those calls can then wait for their answer alone. Waiting for either takes the
// lock of the context's channel twice, and goroutines that share a context would
// queue for it. A context that is used once or twice is not worth setting up for.
type watch struct {
	done <-chan struct{} // of the context of the latest calls
	uses int
	stop func() bool // nil until it is watched
}

// watches reports whether a call that is about to start with ctx will be
// cancelled without looking at ctx itself.
func (s *Session) watches(ctx context.Context) bool {
	w, done := &s.watch, ctx.Done()
	switch {
	case done == nil, s.err != nil:
		return false
	case done != w.done && (s.acquiring != nil || len(s.releasing) > 0):
		return false // those may be relying on the watch
	case done != w.done:
		w.reset(done)
	}
	w.uses++
	if w.uses == watchAfter {
		w.stop = context.AfterFunc(ctx, func() { s.cancelWatched(ctx) })
	}
	return w.stop != nil
}

func (w *watch) reset(done <-chan struct{}) {
	if w.stop != nil {
		w.stop()
	}
	*w = watch{done: done}
}

func (s *Session) cancelWatched(ctx context.Context) {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	if s.watch.done != ctx.Done() {
		return
	}
	s.watch.reset(nil)
	for _, k := range s.releasing {
		if k.watched {
			k.cancel(ctx.Err())
		}
	}
	if k := s.acquiring; k != nil && k.watched {
		k.cancel(ctx.Err())
	}
}
