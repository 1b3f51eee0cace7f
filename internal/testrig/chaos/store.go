package chaos

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// Store is a set of counters that turn away a fence lower than one they have
// seen, as a resource guarded by lockd would. Workers read a counter and later
// write it back plus one. The zero value is ready to use.
type Store struct {
	mu       sync.Mutex
	counters map[string]*counter
	refused  int
	wronged  error
}

type counter struct {
	fence         wire.Fence
	value, writes int
}

// Pass is a holder's right to use a counter.
type Pass struct {
	Key   string
	Fence wire.Fence
	Until time.Time // when the holder's lease may end
}

// Read returns a counter, unless the pass is stale.
func (s *Store) Read(pass Pass) (value int, ok bool) {
	ok = s.use(pass, func(c *counter) { value = c.value })
	return value, ok
}

// Write sets a counter, unless the pass is stale.
func (s *Store) Write(pass Pass, value int) bool {
	return s.use(pass, func(c *counter) { c.value, c.writes = value, c.writes+1 })
}

func (s *Store) use(pass Pass, act func(*counter)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counters == nil {
		s.counters = map[string]*counter{}
	}
	c := s.counters[pass.Key]
	if c == nil {
		c = &counter{}
		s.counters[pass.Key] = c
	}
	if pass.Fence < c.fence {
		if s.refused++; s.wronged == nil && time.Now().Before(pass.Until) {
			s.wronged = fmt.Errorf("the store saw fence %d on %s, and then the holder of %d, whose lease was running", c.fence, pass.Key, pass.Fence)
		}
		return false
	}
	c.fence = pass.Fence
	act(c)
	return true
}

// Refused returns how many stale passes were turned away.
func (s *Store) Refused() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refused
}

// Check returns an error if an update was lost or a rightful holder turned away.
func (s *Store) Check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	errs := []error{s.wronged}
	for key, c := range s.counters {
		if c.value != c.writes {
			errs = append(errs, fmt.Errorf("the store lost updates: %s is %d after %d increments", key, c.value, c.writes))
		}
	}
	return errors.Join(errs...)
}
