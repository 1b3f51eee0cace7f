package lockmgr

import "github.com/lockd/lockd/api/wire"

// What things cost in memory, with their share of the maps and of the node's
// copy of the journal.
const (
	sessionBytes = 300 + 150
	labelBytes   = 80
	holdBytes    = 96 + 60
	keyBytes     = 170
	waitBytes    = 400
	claimBytes   = 400
)

// Bytes estimates the memory that sessions, holds, waits and kept places take,
// in the Manager and in the node's copy of the journal.
func (m *Manager) Bytes() int64 { return m.bytes }

// SetByteLimit has new sessions and locks refused while Bytes is at the limit.
func (m *Manager) SetByteLimit(limit int64) { m.byteLimit = limit }

func (m *Manager) memoryProblem() *wire.Problem {
	return limitProblem("memory", "node %s is at its limit of %d bytes for sessions and locks; close or release some", m.Name, m.byteLimit)
}

// limitProblem says in its Field which limit was reached.
func limitProblem(field, format string, args ...any) *wire.Problem {
	problem := wire.Problemf(wire.CodeLimit, format, args...)
	problem.Field = field
	return problem
}

func (p *Profile) bytes() int64 {
	bytes := sessionBytes + len(p.Name) + len(p.Owner)
	for name, value := range p.Labels {
		bytes += labelBytes + len(name) + len(value)
	}
	return int64(bytes)
}

func (a *Abort) bytes() int64 {
	if a == nil {
		return 0
	}
	return int64(a.Msgsize())
}

func requestBytes(claims []wire.Claim) int64 {
	bytes := waitBytes
	for _, c := range claims {
		bytes += claimBytes + len(c.Key)
	}
	return int64(bytes)
}

func (m *Manager) setPlace(s *session, p *place) {
	if s.place != nil {
		m.bytes -= requestBytes(s.place.asked)
	}
	if p != nil {
		m.bytes += requestBytes(p.asked)
	}
	s.place = p
}
