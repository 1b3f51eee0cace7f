package api

import (
	"context"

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

var errTokenChanged = wire.Problemf(wire.CodeUnavailable, "the token was revoked or changed while this call waited: repeat the call")

// do makes the call of a REST request in its caller's name.
func (s *Server) do(r request, call *wire.Call) wire.Answer { return s.doWithin(r.context(), r, call) }

func (s *Server) doWithin(ctx context.Context, r request, call *wire.Call) wire.Answer {
	r.caller.sign(call)
	if problem := r.caller.mayCall(call, s.keys.teams.Load()); problem != nil {
		return wire.Answer{Problem: problem}
	}
	answer := s.backend.Do(ctx, call)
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
	if call.Wait == 0 || r.caller.identity == anyone {
		return s.do(r, call)
	}
	// Or it could be granted a key minutes after a reload has forbidden it.
	ctx, cancel := r.caller.whileValid(r.context())
	defer cancel()
	answer := s.doWithin(ctx, r, call)
	if answer.Problem != nil && answer.Problem.Code == wire.CodeUnavailable && r.caller.valid.Err() != nil {
		answer.Problem = errTokenChanged
	}
	return answer
}
