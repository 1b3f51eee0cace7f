package api

import (
	"context"
	"net/http"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// lease tells for how long a client may count on its locks.
type lease struct {
	TTL        wire.Duration `json:"ttl"`
	Waited     wire.Duration `json:"waited"`
	ValidForMS int64         `json:"valid_for_ms" jsonschema:"How long the locks can be counted on, from when the call was sent."`
}

type grant struct {
	Session wire.SessionID `json:"session"`
	Fence   wire.Fence     `json:"fence" jsonschema:"The highest fence in locks."`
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

// leaseOf rounds down, so that it never promises too much.
func leaseOf(answer *wire.Answer) lease {
	return lease{answer.TTL, answer.Waited, (answer.Waited + answer.TTL).Std().Milliseconds()}
}

func (s *Server) do(r request, call *wire.Call) wire.Answer {
	r.caller.sign(call)
	answer := s.backend.Do(r.context(), call)
	if answer.Problem != nil && answer.Problem.Code == wire.CodeUnavailable && s.leaving.Load() {
		answer.Problem = errLeaving
	}
	return answer
}

func (s *Server) openSession(r request) *wire.Problem {
	var fields sessionFields
	if problem := s.readBody(r, &fields); problem != nil {
		return problem
	}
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

func (s *Server) acquire(r request) *wire.Problem {
	var fields acquireFields
	if problem := s.readBody(r, &fields); problem != nil {
		return problem
	}
	call, problem := fields.call()
	if problem != nil {
		return problem
	}
	if call.Wait > 0 {
		if problem := s.waits.take(); problem != nil {
			return problem
		}
		defer s.waits.release()
	}
	if call.Wait > wire.DefaultWait {
		r.allow(call.Wait.Std() + answerTimeout)
	}
	opens := call.Open != nil
	answer := s.do(r, call)
	switch {
	case answer.Problem == nil && opens && r.context().Err() != nil:
		s.closeOrphan(r.caller, answer.Session)
		return errLeaving
	case answer.Problem == nil:
		return r.reply(http.StatusOK, &grant{answer.Session, answer.Fence, answer.Holds, leaseOf(&answer)})
	case answer.Problem.Code == wire.CodeBusy && answer.TTL > 0 && !opens:
		return r.encode(answer.Problem.Status, problemType, &busy{*answer.Problem, leaseOf(&answer)})
	default:
		return answer.Problem
	}
}

// closeOrphan closes a session whose id nobody will learn, because its client
// left as the grant arrived. If that fails, the lease frees the lock.
func (s *Server) closeOrphan(who *caller, session wire.SessionID) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	call := &wire.Call{Op: wire.OpClose, Session: session}
	who.sign(call)
	s.backend.Do(ctx, call)
}

// allow gives the answer d from now to be written.
func (r request) allow(d time.Duration) {
	// It fails only on a connection that is closed, or has no deadlines.
	_ = http.NewResponseController(r.Writer).SetWriteDeadline(time.Now().Add(d))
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
