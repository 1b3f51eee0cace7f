package api

import (
	"net/http"

	"github.com/lockd/lockd/api/wire"
)

func (s *Server) openSession(r request) *wire.Problem {
	var fields sessionFields
	if problem := s.readBody(r, &fields); problem != nil {
		return problem
	}
	fields.fitDefaultTTL(s.keys.shareOf(r.caller))
	call, problem := fields.call()
	if problem != nil {
		return problem
	}
	answer := s.do(r, call)
	if answer.Problem == nil {
		r.Header("Location", "/v1/sessions/"+answer.Info.ID)
	}
	return r.session(http.StatusCreated, &answer)
}

// onSession returns the handler of an operation that needs only a session's id.
func onSession(op wire.Op) func(*Server, request) *wire.Problem {
	return func(s *Server, r request) *wire.Problem {
		if problem := s.readBody(r, &noFields{}); problem != nil {
			return problem
		}
		call := &wire.Call{Op: op}
		if problem := address(call, r.param("id")); problem != nil {
			return problem
		}
		if op == wire.OpClose && r.caller.role == Operator && !s.keys.open() {
			s.audit(r.caller, r.Request.RemoteAddr, "close", "session", call.Session.String())
		}
		answer := s.do(r, call)
		if op == wire.OpClose {
			r.Status(http.StatusNoContent)
			return answer.Problem
		}
		return r.session(http.StatusOK, &answer)
	}
}

func (s *Server) abortSession(r request) *wire.Problem {
	var fields abortFields
	if problem := s.readBody(r, &fields); problem != nil {
		return problem
	}
	call, problem := fields.call(r.param("id"))
	if problem != nil {
		return problem
	}
	s.auditAbort(r.caller, r.Request.RemoteAddr, call)
	answer := s.do(r, call)
	return r.session(http.StatusOK, &answer)
}

// session answers with the session that a call describes.
func (r request) session(status int, answer *wire.Answer) *wire.Problem {
	if answer.Problem != nil {
		return answer.Problem
	}
	info := *answer.Info
	if answer.TTL > 0 {
		info.ValidForMS = leaseOf(answer).ValidForMS
	}
	return r.reply(status, &info)
}
