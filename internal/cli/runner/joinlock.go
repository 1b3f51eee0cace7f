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
	// joinPeriod is how often a run that waits on its own tries a join lock.
	joinPeriod = 50 * time.Millisecond
	// The file is empty, and readable so that an inner run under sudo can take it.
	joinLockMode = 0o644
)

// joinLock lets one inner run at a time join a run's session. It is a lock on a
// file, which exists for as long as that run does. A nil joinLock is always free.
type joinLock struct{ file *flock.Flock }

// newJoinLock makes the lock for this run's inner runs. A run that has none
// does not need it, so a failure is left for those to report.
func newJoinLock() *joinLock {
	path, _ := filepath.Abs(filepath.Join(os.TempDir(), "lockd-run-"+rand.Text()))
	if os.WriteFile(path, nil, joinLockMode) != nil {
		return nil
	}
	return openJoinLock(path)
}

func openJoinLock(path string) *joinLock {
	return &joinLock{flock.New(path, flock.SetFlag(os.O_RDONLY))}
}

// findJoinLock returns an outer run's lock. Runs that were given only a session
// agree on one that is named for it.
func findJoinLock(outer outerRun) (*joinLock, error) {
	if outer.JoinLock != "" {
		return openJoinLock(outer.JoinLock), nil
	}
	id, ok := wire.ParseSessionID(outer.Session)
	if !ok {
		return nil, wire.Invalid(sessionVariable, "%.40q is not a session id; unset it to lock with a new session", outer.Session)
	}
	path := filepath.Join(os.TempDir(), "lockd-session-"+id.String())
	return &joinLock{flock.New(path, flock.SetPermissions(joinLockMode))}, nil
}

func (l *joinLock) path() string {
	if l == nil {
		return ""
	}
	return l.file.Path()
}

// tryLock reports whether this process now holds the lock. The error is
// fs.ErrNotExist if the run that made it has ended.
func (l *joinLock) tryLock() (bool, error) {
	if l == nil {
		return true, nil
	}
	taken, err := l.file.TryLock()
	if taken { // perhaps of a file that was removed in the meantime
		_, err = os.Stat(l.path())
		if err != nil {
			l.unlock()
		}
	}
	if err != nil {
		return false, fmt.Errorf("nested runs need a directory that they share, in TMPDIR: %w", err)
	}
	return taken, nil
}

func (l *joinLock) unlock() {
	if l != nil {
		_ = l.file.Unlock()
	}
}

// remove deletes the file, so that no more runs join.
func (l *joinLock) remove() {
	if l == nil {
		return
	}
	err := os.Remove(l.path())
	l.unlock()
	if err != nil { // Windows keeps a file that is open
		_ = os.Remove(l.path())
	}
}
