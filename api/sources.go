package api

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/lockd/lockd/api/scope"
	"github.com/lockd/lockd/api/wire"
)

// reportFields is a wire.SourceReport as it is sent, with optional fields.
type reportFields struct {
	Waits     []waitFields       `json:"waits,omitempty" jsonschema:"Replaces all that the source reported before."`
	CanCancel bool               `json:"can_cancel,omitempty" jsonschema:"The source ends the waits that an answer lists."`
	Aliases   []wire.SourceAlias `json:"aliases,omitempty" jsonschema:"Names that the sources of this owner may use for the parties of this one."`
	After     uint64             `json:"after,omitempty" jsonschema:"The serial of the last answer that the source had before it began to look. With it, a repeated report counts once."`
	System    string             `json:"system,omitempty" jsonschema:"What the source watches, such as PostgreSQL 17.2."`
	CannotSee []string           `json:"cannot_see,omitempty" jsonschema:"The waits that the source misses, and why, for an operator to read."`
}

type waitFields struct {
	ID        string       `json:"id" jsonschema:"Never used again for another wait. A wait with several blockers is listed once for each."`
	Waiter    string       `json:"waiter" jsonschema:"A session's id, or any other name that sources share."`
	Blocker   string       `json:"blocker"`
	Resource  string       `json:"resource,omitempty"`
	Priority  int64        `json:"priority,omitempty"`
	StartedAt wire.Instant `json:"started_at,omitempty"`
	Progress  int64        `json:"progress,omitempty" jsonschema:"Any number that changes whenever the blocker does something. A deadlock counts only while it stays the same."`
	Note      string       `json:"note,omitempty" jsonschema:"A sentence about the blocker, shown if the wait is stuck."`

	WaiterConnection  string `json:"waiter_connection,omitempty" jsonschema:"A session that has declared a statement on this connection waits for the waiter."`
	BlockerConnection string `json:"blocker_connection,omitempty" jsonschema:"A session that has declared a checkout of this connection is the blocker."`
}

type sourceList struct {
	Sources []wire.Source `json:"sources"`
}

func (s *Server) listSources(r request) *wire.Problem {
	sources, err := s.backend.Sources(r.context())
	return r.result(sourceList{scope.Sources(r.caller.scope, sources)}, err)
}

func (s *Server) reportSource(r request) *wire.Problem {
	var fields reportFields
	if problem := s.readBody(r, &fields); problem != nil {
		return problem
	}
	source := r.param("name")
	report, problem := fields.report()
	problem = cmp.Or(checkName("name", source), problem)
	if problem != nil {
		return problem
	}
	return r.result(s.backend.Report(r.context(), source, r.caller.name, report))
}

func (f *reportFields) report() (wire.SourceReport, *wire.Problem) {
	report := wire.SourceReport{CanCancel: f.CanCancel, Aliases: f.Aliases, After: f.After, System: f.System, CannotSee: f.CannotSee}
	if problem := cmp.Or(f.checkDescription(), f.checkAliases()); problem != nil {
		return report, problem
	}
	if len(f.Waits) > wire.MaxSourceWaits {
		return report, wire.Invalid("waits", "%d waits are more than the limit of %d in one report", len(f.Waits), wire.MaxSourceWaits)
	}
	report.Waits = make([]wire.SourceWait, len(f.Waits))
	waiters := make(map[string]string, len(f.Waits))
	for i, wait := range f.Waits {
		problem := cmp.Or(checkName("id", wait.ID), checkName("waiter", wait.Waiter), checkName("blocker", wait.Blocker),
			checkBytes("resource", wait.Resource, wire.MaxKeyBytes), checkBytes("note", wait.Note, wire.MaxNameBytes),
			checkBytes("waiter_connection", wait.WaiterConnection, wire.MaxNameBytes), checkBytes("blocker_connection", wait.BlockerConnection, wire.MaxNameBytes))
		// An order to cancel names only the id, so it must mean one waiter.
		if waiter, seen := waiters[wait.ID]; seen && waiter != wait.Waiter {
			problem = wire.Invalid("id", "%.40q already names a wait of %.40q: give each wait its own id", wait.ID, waiter)
		}
		if problem != nil {
			return report, renamed(problem, fmt.Sprintf("waits[%d].%s", i, problem.Field))
		}
		report.Waits[i], waiters[wait.ID] = wire.SourceWait(wait), wait.Waiter
	}
	return report, nil
}

func (f *reportFields) checkAliases() *wire.Problem {
	if len(f.Aliases) > 0 && len(f.Aliases)+len(f.Waits) > wire.MaxSourceWaits {
		return wire.Invalid("aliases", "with the waits, they are more than the limit of %d in one report", wire.MaxSourceWaits)
	}
	for i, a := range f.Aliases {
		problem := cmp.Or(checkName("alias", a.Alias), checkName("name", a.Name))
		if _, isSession := wire.ParseSessionID(strings.TrimSpace(a.Alias)); isSession {
			problem = wire.Invalid("alias", "a session's id cannot stand for another name")
		}
		if problem != nil {
			return renamed(problem, fmt.Sprintf("aliases[%d].%s", i, problem.Field))
		}
	}
	return nil
}

func (f *reportFields) checkDescription() *wire.Problem {
	if len(f.CannotSee) > wire.MaxBlindSpots {
		return wire.Invalid("cannot_see", "%d entries are more than the limit of %d", len(f.CannotSee), wire.MaxBlindSpots)
	}
	problem := checkBytes("system", f.System, wire.MaxNameBytes)
	for i, text := range f.CannotSee {
		problem = cmp.Or(problem, checkBytes(fmt.Sprintf("cannot_see[%d]", i), text, wire.MaxBlindSpotBytes))
	}
	return problem
}

func checkBytes(field, text string, limit int) *wire.Problem {
	if len(text) > limit {
		return wire.Invalid(field, "%d bytes are more than the limit of %d", len(text), limit)
	}
	return nil
}

func checkName(field, name string) *wire.Problem {
	if name == "" || len(name) > wire.MaxNameBytes || !utf8.ValidString(name) {
		return wire.Invalid(field, "it must be 1 to %d bytes of UTF-8", wire.MaxNameBytes)
	}
	return nil
}
