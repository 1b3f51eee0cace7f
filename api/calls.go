package api

import (
	"github.com/lockd/lockd/api/scope"
	"github.com/lockd/lockd/api/wire"
)

// lease tells for how long a client may count on its locks.
type lease struct {
	TTL        wire.Duration `json:"ttl"`
	Waited     wire.Duration `json:"waited"`
	ValidForMS int64         `json:"valid_for_ms" jsonschema:"How long the locks can be counted on, from when the call was sent."`
}

// leaseOf rounds down, so that it never promises too much.
func leaseOf(answer *wire.Answer) lease {
	return lease{answer.TTL, answer.Waited, (answer.Waited + answer.TTL).Std().Milliseconds()}
}

// do makes the call of a REST request in its caller's name.
func (s *Server) do(r request, call *wire.Call) wire.Answer {
	r.caller.sign(call)
	if problem := r.caller.mayCall(call, s.keys.teams.Load()); problem != nil {
		return wire.Answer{Problem: problem}
	}
	answer := s.backend.Do(r.context(), call)
	scope.Answer(r.caller.scope, &answer)
	if answer.Problem != nil && answer.Problem.Code == wire.CodeUnavailable && s.leaving() {
		answer.Problem = errLeaving
	}
	return answer
}

// poll is do for a call that may wait, and so keep its connection for long.
func (s *Server) poll(r request, call *wire.Call) wire.Answer {
	if call.Wait > 0 {
		if problem := s.waits.take(r.caller); problem != nil {
			return wire.Answer{Problem: problem}
		}
		defer s.waits.release(r.caller)
	}
	if call.Wait > wire.DefaultWait {
		r.allow(call.Wait.Std() + answerTimeout)
	}
	return s.do(r, call)
}
