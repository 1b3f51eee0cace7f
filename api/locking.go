package api

import (
	"net/http"

	"github.com/lockd/lockd/api/wire"
)

type grant struct {
	Session wire.SessionID `json:"session"`
	Fence   wire.Fence     `json:"fence" jsonschema:"The fence of every key in locks."`
	Locks   []wire.Hold    `json:"locks"`
	lease
}

type released struct {
	Released   []string `json:"released" jsonschema:"A key that was not held is left out."`
	ValidForMS int64    `json:"valid_for_ms,omitempty"`
}

// busy is the problem of an acquire that was not granted, but restarted the lease.
type busy struct {
	wire.Problem
	lease
}

func (s *Server) acquire(r request) *wire.Problem {
	var fields acquireFields
	if problem := s.readBody(r, &fields); problem != nil {
		return problem
	}
	if fields.Session == nil {
		fields.fitDefaultTTL(s.keys.shareOf(r.caller))
	}
	call, problem := fields.call()
	if problem != nil {
		return problem
	}
	opens := call.Open != nil
	answer := s.poll(r, call)
	switch {
	case answer.Problem == nil:
		return r.reply(http.StatusOK, &grant{answer.Session, answer.Fence, answer.Holds, leaseOf(&answer)})
	case answer.Problem.Code == wire.CodeBusy && answer.TTL > 0 && !opens:
		return r.encode(answer.Problem.Status, problemType, &busy{*answer.Problem, leaseOf(&answer)})
	default:
		return answer.Problem
	}
}

func (s *Server) await(r request) *wire.Problem {
	var fields awaitFields
	if problem := s.readBody(r, &fields); problem != nil {
		return problem
	}
	call, problem := fields.call()
	if problem != nil {
		return problem
	}
	r.Status(http.StatusNoContent)
	return s.poll(r, call).Problem
}

func (s *Server) release(r request) *wire.Problem {
	var fields releaseFields
	if problem := s.readBody(r, &fields); problem != nil {
		return problem
	}
	call, problem := fields.call()
	if problem != nil {
		return problem
	}
	answer := s.do(r, call)
	if answer.Problem != nil {
		return answer.Problem
	}
	return r.reply(http.StatusOK, &released{answer.Released, leaseOf(&answer).ValidForMS})
}
