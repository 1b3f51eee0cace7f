package election

import "sync"

// signal wakes any number of waiters. The zero value is ready to use.
type signal struct {
	mu      sync.Mutex
	pending chan struct{}
}

// next returns a channel that the next raise closes. Take it before looking at
// what may change, and no change is missed.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil {
		s.pending = make(chan struct{})
	}
	return s.pending
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending != nil {
		close(s.pending)
		s.pending = nil
	}
}
