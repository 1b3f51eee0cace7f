package client

import (
	"maps"
	"strings"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// Option sets a field of a new session.
type Option func(*wire.SessionSpec)

// WithName names the session in listings and incidents.
func WithName(name string) Option {
	return func(s *wire.SessionSpec) { s.Name = name }
}

// WithTTL sets the lease, from 1 s to 24 h; it is 30 s by default. It is how
// long the locks outlive a dead client, and a live client outlives an outage.
func WithTTL(ttl time.Duration) Option {
	return func(s *wire.SessionSpec) { s.TTL = wire.Duration(ttl) }
}

// WithDurable makes the session's holds outlive a loss of power, as those of
// every session with a lease over a minute do. Each change then waits for disks.
func WithDurable() Option {
	return func(s *wire.SessionSpec) { s.Durable = true }
}

// WithAtLeast keeps each key held for d after its grant, up to 24 h, even if the
// session unlocks it, closes or dies. Until then nobody can lock it again, not even
// this session. With TryLock, that runs a scheduled job on only one of several hosts.
func WithAtLeast(d time.Duration) Option {
	return func(s *wire.SessionSpec) { s.AtLeast = wire.Duration(d) }
}

// WithAtMost ends the session d after its first grant, so that work that hangs does
// not keep its locks. The session's context ends just before. d is 1 s or more, and
// shortens a longer lease.
func WithAtMost(d time.Duration) Option {
	return func(s *wire.SessionSpec) { s.AtMost = wire.Duration(d) }
}

// WithPriority ranks the session in a deadlock, where the higher survives.
// Queues ignore it.
func WithPriority(priority int64) Option {
	return func(s *wire.SessionSpec) { s.Priority = priority }
}

// WithLabels adds labels, by which listings can select the session.
func WithLabels(labels map[string]string) Option {
	return func(s *wire.SessionSpec) {
		if s.Labels == nil {
			s.Labels = make(map[string]string, len(labels))
		}
		maps.Copy(s.Labels, labels)
	}
}

// WithReleaseOnDeadlock frees a victim's locks as soon as it is chosen, before
// it hears of it. It suits work that has nothing to undo.
func WithReleaseOnDeadlock() Option {
	return func(s *wire.SessionSpec) { s.ReleaseOnDeadlock = true }
}

// WithParent makes the session a child of the one with that id, which must have
// the same owner and be waiting for it. The parent's locks do not block the child,
// and a deadlock through both is found. An empty id changes nothing.
func WithParent(id string) Option {
	return func(s *wire.SessionSpec) {
		if parent, ok := wire.ParseSessionID(id); ok {
			s.Parent = parent
		} else if strings.TrimSpace(id) != "" {
			s.Parent = notAnID
		}
	}
}

// notAnID is the parent of a session that WithParent was given nonsense for.
var notAnID = wire.SessionID{Nonce: 1}

// WithStartedAt gives the session the age of an earlier attempt at the same
// work. Of equal priorities, the oldest survives a deadlock.
func WithStartedAt(t time.Time) Option {
	return func(s *wire.SessionSpec) {
		if !t.IsZero() {
			s.StartedAt = wire.At(t)
		}
	}
}
