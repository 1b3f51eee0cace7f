package core

import (
	"errors"

	"github.com/lockd/lockd/lockmgr"
)

var errMalformed = errors.New("a message lacks the fields of its kind")

// Decode reads a frame into a packet that is new or has been Reset.
func (p *Packet) Decode(frame []byte) error {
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
	case KindFill, KindAppend:
		return m.Record != nil
	case KindMarker:
		return m.Snapshot != nil
	case KindReport:
		return m.Snapshot != nil && m.Report != nil
	case KindLocks:
		for i := range m.Locks {
			if kind := m.Locks[i].Kind; kind < lockmgr.Request || kind > lockmgr.Cancel {
				return false
			}
		}
	}
	return m.Kind >= KindConfig && m.Kind <= KindTrigger
}

// Parts yields packets that together mean the same as p, each with at most one
// record of a fill. A backup can then store a large copy as it arrives.
func (p *Packet) Parts(yield func(Packet) bool) {
	start := 0
	for i := range p.Messages {
		if p.Messages[i].Kind == KindFill || i == len(p.Messages)-1 {
			if !yield(Packet{p.Clock, p.Messages[start : i+1]}) {
				return
			}
			start = i + 1
		}
	}
}

// Reset lets go of all that a packet points to, which a node may have kept, and
// keeps the room of the rest.
func (p *Packet) Reset() {
	for i := range p.Messages {
		m := &p.Messages[i]
		clear(m.Locks)
		clear(m.Forwards)
		clear(m.Returns)
		*m = Message{Locks: m.Locks[:0], Forwards: m.Forwards[:0], Returns: m.Returns[:0]}
	}
}
