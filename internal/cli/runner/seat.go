package runner

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/lockd/lockd/api/wire"
)

const (
	// seatPeriod is how often a run that waits on its own looks at the seat.
	seatPeriod = 50 * time.Millisecond
	// A seat is empty, and readable so that an inner run under sudo can take it.
	seatMode = 0o644
)

// seat is the right to act for a run's session. It is a lock on a file, which
// exists for as long as that run does. A nil seat is always free.
type seat struct{ file *flock.Flock }

// newSeat makes the seat that this run offers. A run that has no inner runs
// needs none, so a failure is left for those to report.
func newSeat() *seat {
	path, _ := filepath.Abs(filepath.Join(os.TempDir(), "lockd-run-"+rand.Text()))
	if os.WriteFile(path, nil, seatMode) != nil {
		return nil
	}
	return openSeat(path)
}

func openSeat(path string) *seat { return &seat{flock.New(path, flock.SetFlag(os.O_RDONLY))} }

// findSeat returns a frame's seat. Runs that were given only a session agree on
// one that is named for it.
func findSeat(f frame) (*seat, error) {
	if f.Seat != "" {
		return openSeat(f.Seat), nil
	}
	id, ok := wire.ParseSessionID(f.Session)
	if !ok {
		return nil, wire.Invalid(sessionVariable, "%.40q is not a session id; unset it to lock with a new session", f.Session)
	}
	path := filepath.Join(os.TempDir(), "lockd-session-"+id.String())
	return &seat{flock.New(path, flock.SetPermissions(seatMode))}, nil
}

func (s *seat) path() string {
	if s == nil {
		return ""
	}
	return s.file.Path()
}

// take reports whether this process now has the seat. The error is
// fs.ErrNotExist if the run that offered it has ended.
func (s *seat) take() (bool, error) {
	if s == nil {
		return true, nil
	}
	taken, err := s.file.TryLock()
	if taken { // perhaps of a file that was removed in the meantime
		if _, err = os.Stat(s.path()); err != nil {
			s.leave()
		}
	}
	if err != nil {
		return false, fmt.Errorf("nested runs need a directory that they share, in TMPDIR: %w", err)
	}
	return taken, nil
}

func (s *seat) leave() {
	if s != nil {
		_ = s.file.Unlock()
	}
}

// remove ends the offer.
func (s *seat) remove() {
	if s == nil {
		return
	}
	err := os.Remove(s.path())
	s.leave()
	if err != nil { // Windows keeps a file that is open
		_ = os.Remove(s.path())
	}
}
