package protocol

import (
	"errors"
	"slices"

	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/lockmgr"
)

var errMalformed = errors.New("a message lacks the fields of its kind")

// maxKeptClaims is the most room that an Inbox keeps for one request's claims.
const maxKeptClaims = 4

// Inbox decodes packets into memory that it uses again.
type Inbox struct {
	Packets []Packet
}

// Add decodes a frame into the next packet. An Inbox that fails is not used again.
func (in *Inbox) Add(frame []byte) error {
	in.Packets = slices.Grow(in.Packets, 1)[:len(in.Packets)+1]
	p := &in.Packets[len(in.Packets)-1]
	if _, err := p.UnmarshalMsg(frame); err != nil {
		return err
	}
	for i := range p.Messages {
		if !p.Messages[i].wellFormed() {
			return errMalformed
		}
	}
	return nil
}

func (m *Message) wellFormed() bool {
	switch m.Kind {
	case KindConfig:
		return m.Config != nil
	case KindStatus:
		return m.Status != nil
	case KindFill, KindPrefill, KindAppend:
		return m.Record.Kind != 0
	case KindMarker:
		return m.Snapshot != nil
	case KindReport:
		return m.Snapshot != nil && m.Report != nil
	case KindLocks:
		for i := range m.Locks {
			if kind := m.Locks[i].Kind; kind < lockmgr.Request || kind > lockmgr.GiveBuckets {
				return false
			}
		}
	}
	return true
}

// Reset empties the Inbox, once the flush that followed its packets is done. It
// lets go of all that a node may have kept, and keeps the room of the rest.
func (in *Inbox) Reset() {
	for _, p := range in.Packets {
		for i := range p.Messages {
			m := &p.Messages[i]
			for j := range m.Locks {
				m.Locks[j] = lockmgr.Message{Claims: Emptied(m.Locks[j].Claims, maxKeptClaims)}
			}
			*m = Message{
				Locks: m.Locks[:0], Forwards: Emptied(m.Forwards, MaxKept), Returns: Emptied(m.Returns, MaxKept),
				Record: journal.Record{Changes: Emptied(m.Record.Changes, MaxKept)},
			}
		}
	}
	in.Packets = in.Packets[:0]
}

// MaxKept is the longest slice that is worth using again.
const MaxKept = 1 << 13

// Emptied returns s with no items and nothing that they pointed to, or nil if it
// has room for more than maxKept.
func Emptied[T any](s []T, maxKept int) []T {
	if cap(s) > maxKept {
		return nil
	}
	clear(s)
	return s[:0]
}
