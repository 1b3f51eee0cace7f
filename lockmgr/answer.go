package lockmgr

import (
	"fmt"

	"github.com/lockd/lockd/api/wire"
)

// answer ends a call on s. The seq that the call brought is journalled first,
// so that no later home takes an older call after this answer.
func (m *Manager) answer(s *session, to Caller, answer wire.Answer) {
	if s.seq != s.journalledSeq {
		m.journal(s, Change{Kind: Numbered})
	}
	answer.Session = s.id
	m.Effects.Answer(to, answer, s.IsDurable())
}

// renewed restarts the lease of s, unless it is on its last, and returns an
// answer that says for how long a call that arrived then can count on it.
func (m *Manager) renewed(s *session, arrived wire.Instant) wire.Answer {
	if s.abort != nil {
		return wire.Answer{}
	}
	m.restartLease(s)
	return wire.Answer{Waited: m.now.Sub(arrived), TTL: s.TTL}
}

func (m *Manager) answerGranted(s *session, p poll, asked []wire.Claim) {
	answer := m.renewed(s, p.arrived)
	if p.flags&wire.Brief == 0 || len(asked) > 1 {
		answer.Holds = make([]wire.Hold, len(asked))
	}
	for i, c := range asked {
		h := m.holdOf(s, m.keys[c.Key])
		answer.Fence = max(answer.Fence, h.fence)
		if answer.Holds != nil {
			answer.Holds[i] = h.describe()
		}
	}
	m.answer(s, p.caller, answer)
}

func (m *Manager) answerBusy(r *request) {
	what := fmt.Sprintf("%.80q", r.needed[0].Key)
	if more := len(r.needed) - 1; more > 0 {
		what += fmt.Sprintf(" and %d more", more)
	}
	why := "others hold it or asked first"
	if m.clock >= m.ceiling {
		why = "the cluster is granting nothing for now"
	}
	answer := m.renewed(r.session, r.poll.arrived)
	answer.Problem = wire.Problemf(wire.CodeBusy,
		"%s was not granted in time: %s; nothing new is held, so ask again or give a longer wait", what, why)
	m.Stats.Busy++
	m.answer(r.session, r.poll.caller, answer)
	m.closeIfAsked(r.session, r.poll)
}

// fail ends an acquire with a problem.
func (m *Manager) fail(s *session, p poll, problem *wire.Problem) {
	m.answer(s, p.caller, wire.Answer{Problem: problem})
	m.closeIfAsked(s, p)
}

func (m *Manager) closeIfAsked(s *session, p poll) {
	if p.flags&wire.CloseOnFailure != 0 {
		m.close(s)
	}
}

func (m *Manager) answerInfo(s *session, to Caller, call *wire.Call, answer wire.Answer) {
	if call.Flags&wire.Brief == 0 {
		info := m.describe(s)
		answer.Info = &info
	}
	m.answer(s, to, answer)
}
