package api

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/lockd/lockd/api/scope"
	"github.com/lockd/lockd/api/wire"
)

// lockCursorPrefix tells a lock listing's cursor from other text in base64.
const lockCursorPrefix = "after:"

type patternList struct {
	Patterns []wire.Pattern `json:"patterns"`
}

func badCursor(cursor string) *wire.Problem {
	return wire.Invalid("cursor", "%.40q is not a cursor: pass the field next of the page before", cursor)
}

func (s *Server) listLocks(r request) *wire.Problem {
	query, problem := lockQuery(r.query)
	if problem != nil {
		return problem
	}
	query.Scope = r.caller.scope
	if problem := r.caller.mayName(query.Key); problem != nil && query.Key != "" {
		return problem
	}
	if query.Key == "" { // One key can be looked up however busy the node is with listings.
		if problem := r.share.reserve(r.context(), pageCost); problem != nil {
			return problem
		}
	}
	page, err := s.backend.Locks(r.context(), query)
	if page.Next != "" {
		page.Next = base64.RawURLEncoding.EncodeToString([]byte(lockCursorPrefix + page.Next))
	}
	return r.result(&page, err)
}

func lockQuery(values url.Values) (wire.LockQuery, *wire.Problem) {
	limit, badLimit := pageSize(values)
	contended, badFlag := flag(values, "contended")
	query := wire.LockQuery{Key: values.Get("key"), Prefix: values.Get("prefix"), Contended: contended, Owner: owner(values), Limit: limit}
	if values.Has("key") && (query.Key == "" || len(query.Key) > wire.MaxKeyBytes) {
		return query, wire.Invalid("key", "a key has 1 to %d bytes", wire.MaxKeyBytes)
	}
	if query.Key != "" && query.Prefix != "" {
		return query, wire.Invalid("key", "it cannot go with prefix: leave one out")
	}
	if values.Has("blocker") {
		blocker, ok := wire.ParseSessionID(values.Get("blocker"))
		if !ok {
			return query, wire.Invalid("blocker", "%.40q is not a session id", values.Get("blocker"))
		}
		query.Blocker, query.Contended = blocker, true
	}
	if cursor := values.Get("cursor"); cursor != "" {
		decoded, err := base64.RawURLEncoding.DecodeString(cursor)
		after, ok := strings.CutPrefix(string(decoded), lockCursorPrefix)
		if err != nil || !ok || !utf8.ValidString(after) {
			return query, badCursor(cursor)
		}
		query.After = after
	}
	return query, cmp.Or(badLimit, badFlag)
}

func (s *Server) listSessions(r request) *wire.Problem {
	query, problem := sessionQuery(r.query)
	if problem != nil {
		return problem
	}
	query.Scope = r.caller.scope
	page, err := s.backend.Sessions(r.context(), query)
	page.Sessions = scope.Sessions(query.Scope, page.Sessions)
	return r.result(page, err)
}

func sessionQuery(values url.Values) (wire.SessionQuery, *wire.Problem) {
	limit, badLimit := pageSize(values)
	query := wire.SessionQuery{
		State:  wire.State(word(values.Get("state"))),
		Name:   values.Get("name"),
		Labels: values["label"],
		Search: strings.TrimSpace(values.Get("search")),
		Owner:  owner(values),
		Limit:  limit,
		Cursor: values.Get("cursor"),
	}
	switch query.State {
	case "", wire.Active, wire.Waiting, wire.Aborted, wire.Lingering:
	default:
		return query, wire.Invalid("state", "%.40q is not a state: use active, waiting, aborted or lingering", query.State)
	}
	if len(query.Labels) > wire.MaxLabels {
		return query, wire.Invalid("label", "%d labels are more than the limit of %d", len(query.Labels), wire.MaxLabels)
	}
	for _, label := range query.Labels {
		if label == "" || label[0] == '=' {
			return query, wire.Invalid("label", "give a label's name, or name=value")
		}
	}
	if _, ok := wire.ParseSessionID(query.Cursor); !ok && query.Cursor != "" {
		return query, badCursor(query.Cursor)
	}
	var badParent *wire.Problem
	if values.Has("parent") {
		query.Parent, badParent = parentID(values.Get("parent"))
	}
	return query, cmp.Or(badLimit, badParent)
}

func (s *Server) listDeadlocks(r request) *wire.Problem {
	limit, problem := pageSize(r.query)
	if problem != nil {
		return problem
	}
	s.backend.SyncHistory(r.context())
	pattern, owner := r.query.Get("pattern"), owner(r.query)
	page, err := s.history.Select(limit, r.query.Get("cursor"), func(incident *wire.Incident) bool {
		return (pattern == "" || incident.Pattern == pattern) && (owner == "" || wire.HasOwner(incident.Cycle, owner)) &&
			scope.HasPartIn(r.caller.scope, incident.Cycle)
	})
	for i, incident := range page.Deadlocks {
		page.Deadlocks[i] = scope.Incident(r.caller.scope, incident)
	}
	return r.result(page, err)
}

func (s *Server) getDeadlock(r request) *wire.Problem {
	s.backend.SyncHistory(r.context())
	incident := scope.Incident(r.caller.scope, s.history.Incident(r.param("id")))
	if incident == nil {
		return wire.Problemf(wire.CodeNotFound, "the history has no deadlock %.40q: it keeps the newest, which /v1/deadlocks lists", r.param("id"))
	}
	return r.reply(http.StatusOK, incident)
}

func (s *Server) listPatterns(r request) *wire.Problem {
	s.backend.SyncHistory(r.context())
	if r.caller.scope.IsAll() {
		return r.reply(http.StatusOK, patternList{s.history.Patterns()})
	}
	// The cluster's totals can join two teams' incidents, under the words of either.
	patterns := s.history.PatternsOf(func(incident *wire.Incident) *wire.Incident { return scope.Incident(r.caller.scope, incident) })
	return r.reply(http.StatusOK, patternList{patterns})
}
