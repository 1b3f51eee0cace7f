package wire

import (
	"fmt"
	"strings"
)

//go:generate go tool msgp -io=false -tests=false

// Code says, for programs, why a call failed.
type Code string

// The codes. They are stable.
const (
	CodeInvalid          Code = "invalid"
	CodeUnauthorized     Code = "unauthorized"
	CodeForbidden        Code = "forbidden"
	CodeNotFound         Code = "not_found"
	CodeMethodNotAllowed Code = "method_not_allowed"
	CodeDeadlock         Code = "deadlock"
	CodeAborted          Code = "aborted"
	CodeAlreadyWaiting   Code = "already_waiting"
	CodeSuperseded       Code = "superseded"
	CodeStale            Code = "stale"
	CodeSessionGone      Code = "session_gone"
	CodeTooLarge         Code = "too_large"
	CodeLimit            Code = "limit"
	CodeBusy             Code = "busy"
	CodeUnavailable      Code = "unavailable"
	CodeInternal         Code = "internal"
)

var kinds = map[Code]Problem{
	CodeInvalid:          {Status: 400, Title: "Invalid request"},
	CodeUnauthorized:     {Status: 401, Title: "Unauthorized"},
	CodeForbidden:        {Status: 403, Title: "Forbidden"},
	CodeNotFound:         {Status: 404, Title: "Not found"},
	CodeMethodNotAllowed: {Status: 405, Title: "Method not allowed"},
	CodeDeadlock:         {Status: 409, Title: "Deadlock victim"},
	CodeAborted:          {Status: 409, Title: "Session aborted"},
	CodeAlreadyWaiting:   {Status: 409, Title: "Session already waiting"},
	CodeSuperseded:       {Status: 409, Title: "Wait superseded"},
	CodeStale:            {Status: 409, Title: "Stale call"},
	CodeSessionGone:      {Status: 410, Title: "Session gone"},
	CodeTooLarge:         {Status: 413, Title: "Request too large"},
	CodeLimit:            {Status: 429, Title: "Limit reached"},
	CodeBusy:             {Status: 423, Title: "Lock busy"},
	CodeUnavailable:      {Status: 503, Title: "Unavailable"},
	CodeInternal:         {Status: 500, Title: "Internal error"},
}

// Problem is an RFC 9457 problem document. One value may end many calls, so
// nobody changes it once it is made.
type Problem struct {
	Type     string    `json:"type"`
	Title    string    `json:"title"`
	Status   int       `json:"status"`
	Code     Code      `json:"code"`
	Detail   string    `json:"detail"`
	Field    string    `json:"field,omitempty"`
	Deadlock *Incident `json:"deadlock,omitempty"`
	// Holders are some of the sessions in the way of an acquire that is busy.
	Holders []Holder `json:"holders,omitempty"`
}

// Problemf makes a problem whose detail should say what to do next.
func Problemf(code Code, format string, args ...any) *Problem {
	p := kinds[code]
	p.Type, p.Code, p.Detail = "urn:lockd:problem:"+string(code), code, fmt.Sprintf(format, args...)
	return &p
}

// Invalid makes the problem of a bad field.
func Invalid(field, format string, args ...any) *Problem {
	p := Problemf(CodeInvalid, "%s: %s", field, fmt.Sprintf(format, args...))
	p.Field = field
	return p
}

// VictimProblem makes the problem of a session that was aborted to break a deadlock.
func VictimProblem(code Code, incident *Incident) *Problem {
	advice := "Undo the session's work, close it, and retry in a new one with the same started_at."
	if incident.Final {
		advice = "Undo the session's work and close it; a retry would meet the same deadlock."
	}
	p := Problemf(code, "this session was aborted to break a deadlock. %s", strings.TrimSpace(incident.Summary+" "+advice+" "+incident.Cure))
	p.Deadlock = incident
	return p
}

func (p *Problem) Error() string { return string(p.Code) + ": " + p.Detail }
