package api

import (
	"fmt"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// These are the bodies of the calls on a session. A pointer tells a field that
// is absent or null from one that is zero.

type sessionFields struct {
	Name       *string            `json:"name,omitempty" jsonschema:"What the session is doing, for people."`
	TTL        *duration          `json:"ttl,omitempty" jsonschema:"The length of the lease: 1s to 24h, and 30s by default."`
	Durable    *bool              `json:"durable,omitempty" jsonschema:"Its holds outlive a loss of power, as those of every session with a ttl over 1m do."`
	Priority   *int64             `json:"priority,omitempty" jsonschema:"The higher survives a deadlock. Queues ignore it."`
	Labels     map[string]*string `json:"labels,omitempty"`
	OnDeadlock *string            `json:"on_deadlock,omitempty" jsonschema:"What a victim does with its holds: keep (the default) or release."`
	StartedAt  *wire.Instant      `json:"started_at,omitempty" jsonschema:"A retry passes its first attempt's, and so keeps its age."`
	Parent     *string            `json:"parent,omitempty" jsonschema:"A session that waits for this one until it closes. Its holds, and its ancestors', do not block this one."`
	Serves     *string            `json:"serves,omitempty" jsonschema:"The id of the call that this session works for, which its caller awaits."`
	AtLeast    *duration          `json:"at_least,omitempty" jsonschema:"Its keys stay held this long after their grant, even if it releases, closes or dies. At most 24h; over 1m it is durable."`
	AtMost     *duration          `json:"at_most,omitempty" jsonschema:"Its lease is never extended past this long after its first grant."`
}

type claimFields struct {
	Key   *string    `json:"key,omitempty" jsonschema:"Any UTF-8 text of 1 to 1,024 bytes."`
	Mode  *wire.Mode `json:"mode,omitempty" jsonschema:"exclusive (the default) or shared."`
	Limit *uint32    `json:"limit,omitempty" jsonschema:"In place of mode: asks for a permit of a pool of this size."`
	Count *uint32    `json:"count,omitempty" jsonschema:"How many permits to hold in all; 1 by default."`
}

type acquireFields struct {
	Session *string `json:"session,omitempty" jsonschema:"Without it, a session is opened from the session fields, and closed again if the call fails."`
	claimFields
	Locks []claimFields `json:"locks,omitempty" jsonschema:"In place of key: several keys, granted all or none."`
	Wait  *duration     `json:"wait,omitempty" jsonschema:"How long to wait: 0s tries, 25s by default, at most 5m."`
	Seq   uint64        `json:"seq,omitempty" jsonschema:"Rises with each call of the session, so that a late copy of an older one is refused."`
	Site  string        `json:"site,omitempty" jsonschema:"Where in the code it asks, as file:line and perhaps the function. Further frames follow on lines of their own."`
	sessionFields
}

type releaseFields struct {
	Session string      `json:"session"`
	Key     *string     `json:"key,omitempty"`
	Keys    []string    `json:"keys,omitempty" jsonschema:"In place of key."`
	Keep    *string     `json:"keep,omitempty" jsonschema:"shared downgrades the hold."`
	Count   *uint32     `json:"count,omitempty" jsonschema:"Lowers a hold of permits to this many."`
	Fence   *wire.Fence `json:"fence,omitempty" jsonschema:"Frees only the hold with this fence."`
	Seq     uint64      `json:"seq,omitempty"`
}

type awaitFields struct {
	Session   string    `json:"session"`
	Call      string    `json:"call" jsonschema:"An id that nobody can guess, of 1 to 64 bytes of printable ASCII. The sessions that are waited for have it as serves."`
	Wait      *duration `json:"wait,omitempty" jsonschema:"The longest that this poll lasts: 25s by default, at most 5m. 0s ends the declared wait."`
	Uncertain bool      `json:"uncertain,omitempty" jsonschema:"The session may not be waiting at all. A cycle through this wait is reported, and costs no victim."`
	What      string    `json:"what,omitempty" jsonschema:"What is waited for, for people."`
	Site      string    `json:"site,omitempty" jsonschema:"Where in the code it waits, as for an acquire."`

	Kind       *string `json:"kind,omitempty" jsonschema:"call (the default); checkout: it has a pool's connection; pool: it waits for one; statement: it waits for a statement."`
	Pool       string  `json:"pool,omitempty" jsonschema:"Of checkout and pool: the pool's id, which nobody can guess."`
	Limit      uint32  `json:"limit,omitempty" jsonschema:"Of pool: how many connections the pool may have."`
	Connection string  `json:"connection,omitempty" jsonschema:"Of statement, and perhaps checkout: what sources call the connection."`
}

type abortFields struct {
	Reason string `json:"reason,omitempty"`
	Force  bool   `json:"force,omitempty" jsonschema:"Frees the session's locks now, although it may still be using them."`
}

// orElse returns the value of a field, or its default.
func orElse[T any](field *T, absent T) T {
	if field == nil {
		return absent
	}
	return *field
}

// word makes a fixed word's letter case and stray spaces not matter.
func word(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func (f *sessionFields) spec() (*wire.SessionSpec, *wire.Problem) {
	spec := &wire.SessionSpec{
		Name:      orElse(f.Name, ""),
		TTL:       orElse(f.TTL, duration{wire.DefaultTTL}).Duration,
		Durable:   orElse(f.Durable, false),
		Priority:  orElse(f.Priority, 0),
		StartedAt: orElse(f.StartedAt, 0),
		Serves:    orElse(f.Serves, ""),
		AtLeast:   orElse(f.AtLeast, duration{}).Duration,
		AtMost:    orElse(f.AtMost, duration{}).Duration,
	}
	if f.Parent != nil {
		var problem *wire.Problem
		spec.Parent, problem = parentID(*f.Parent)
		if problem != nil {
			return nil, problem
		}
	}
	switch choice := orElse(f.OnDeadlock, "keep"); word(choice) {
	case "keep":
	case "release":
		spec.ReleaseOnDeadlock = true
	default:
		return nil, wire.Invalid("on_deadlock", `%.40q is not a choice: use "keep" or "release"`, choice)
	}
	if len(f.Labels) > 0 {
		spec.Labels = map[string]string{}
	}
	for name, value := range f.Labels {
		if value != nil {
			spec.Labels[name] = *value
		}
	}
	return spec, nil
}

// parentID refuses an empty id. Taken as absent, an unset variable would make a
// helper wait for its own caller, unseen.
func parentID(text string) (wire.SessionID, *wire.Problem) {
	id, ok := wire.ParseSessionID(text)
	if !ok {
		return id, wire.Invalid("parent", "%.40q is not a session id: give the id that opening the parent returned, or leave it out", text)
	}
	return id, nil
}

// given returns the name of a field that is present, or "".
func (f *sessionFields) given() string {
	switch {
	case f.Name != nil:
		return "name"
	case f.TTL != nil:
		return "ttl"
	case f.Durable != nil:
		return "durable"
	case f.Priority != nil:
		return "priority"
	case f.Labels != nil:
		return "labels"
	case f.OnDeadlock != nil:
		return "on_deadlock"
	case f.StartedAt != nil:
		return "started_at"
	case f.Parent != nil:
		return "parent"
	case f.Serves != nil:
		return "serves"
	case f.AtLeast != nil:
		return "at_least"
	case f.AtMost != nil:
		return "at_most"
	}
	return ""
}

func (f *claimFields) given() string {
	switch {
	case f.Key != nil:
		return "key"
	case f.Mode != nil:
		return "mode"
	case f.Limit != nil:
		return "limit"
	case f.Count != nil:
		return "count"
	}
	return ""
}

func (f *claimFields) claim() (wire.Claim, *wire.Problem) {
	mode := orElse(f.Mode, wire.Exclusive)
	switch {
	case f.Key == nil:
		return wire.Claim{}, wire.Invalid("key", "it is missing: name the key to lock")
	case f.Limit != nil && f.Mode != nil && mode != wire.Permit:
		return wire.Claim{}, wire.Invalid("limit", "it asks for a permit of a pool, and cannot go with mode %v: leave one out", mode)
	case f.Limit != nil:
		return wire.Claim{Key: *f.Key, Mode: wire.Permit, Limit: *f.Limit, Count: orElse(f.Count, 1)}, nil
	case f.Count != nil:
		return wire.Claim{}, wire.Invalid("count", "it counts the permits of a pool: give the pool's limit too")
	case mode == wire.Permit:
		return wire.Claim{}, wire.Invalid("limit", "it is missing: mode permit needs the size of the pool")
	}
	return wire.Claim{Key: *f.Key, Mode: mode}, nil
}

func (f *sessionFields) call() (*wire.Call, *wire.Problem) {
	spec, problem := f.spec()
	if problem != nil {
		return nil, problem
	}
	call := &wire.Call{Op: wire.OpOpen, Open: spec}
	return call, call.Validate()
}

func (f *acquireFields) call() (*wire.Call, *wire.Problem) {
	call := &wire.Call{Op: wire.OpAcquire, Seq: f.Seq, Site: f.Site, Wait: orElse(f.Wait, duration{wire.DefaultWait}).Duration}
	var problem *wire.Problem
	call.Locks, problem = f.claims()
	if problem != nil {
		return nil, problem
	}
	if f.Session == nil {
		call.Flags = wire.CloseOnFailure
		call.Open, problem = f.spec()
		if problem != nil {
			return nil, problem
		}
		return call, call.Validate()
	}
	if field := f.sessionFields.given(); field != "" {
		return nil, wire.Invalid(field, "it describes a new session, and cannot go with session: leave one out")
	}
	return call, address(call, *f.Session)
}

func (f *acquireFields) claims() ([]wire.Claim, *wire.Problem) {
	if f.Locks == nil {
		claim, problem := f.claim()
		return []wire.Claim{claim}, problem
	}
	if field := f.claimFields.given(); field != "" {
		return nil, wire.Invalid(field, "it cannot go with locks: put it in an entry of that list")
	}
	if problem := checkLength("locks", len(f.Locks)); problem != nil {
		return nil, problem
	}
	claims := make([]wire.Claim, len(f.Locks))
	for i := range f.Locks {
		var problem *wire.Problem
		claims[i], problem = f.Locks[i].claim()
		if problem == nil {
			problem = (&wire.Call{Op: wire.OpAcquire, Locks: claims[i : i+1]}).Validate()
		}
		if problem != nil {
			return nil, renamed(problem, fmt.Sprintf("locks[%d].%s", i, problem.Field))
		}
	}
	return claims, nil
}

func (f *releaseFields) call() (*wire.Call, *wire.Problem) {
	kept, problem := f.kept()
	if problem != nil {
		return nil, problem
	}
	call := &wire.Call{Op: wire.OpRelease, Seq: f.Seq, Fence: orElse(f.Fence, 0)}
	if f.Fence != nil && call.Fence == 0 {
		// Taken as absent, an unset variable would free whichever hold is there.
		return nil, wire.Invalid("fence", "no hold has fence 0: give the fence of the grant, or leave it out")
	}
	call.Locks, problem = f.claims(kept)
	if problem != nil {
		return nil, problem
	}
	return call, address(call, f.Session)
}

// kept returns what the release leaves of each hold.
func (f *releaseFields) kept() (wire.Claim, *wire.Problem) {
	switch {
	case f.Keep != nil && f.Count != nil:
		return wire.Claim{}, wire.Invalid("keep", "it downgrades a lock, and cannot go with count, which lowers permits: leave one out")
	case f.Keep != nil && word(*f.Keep) != "shared":
		return wire.Claim{}, wire.Invalid("keep", `only "shared" can be kept, not %.40q`, *f.Keep)
	case f.Keep != nil:
		return wire.Claim{Mode: wire.Shared}, nil
	case orElse(f.Count, 0) > 0:
		return wire.Claim{Mode: wire.Permit, Count: *f.Count}, nil
	}
	return wire.Claim{}, nil
}

func (f *releaseFields) claims(kept wire.Claim) ([]wire.Claim, *wire.Problem) {
	switch {
	case f.Key != nil && f.Keys != nil:
		return nil, wire.Invalid("key", "it cannot go with keys: put it in that list")
	case f.Key != nil:
		kept.Key = *f.Key
		return []wire.Claim{kept}, nil
	case f.Keys == nil:
		return nil, wire.Invalid("key", "it is missing: give key or keys, or close the session to release everything")
	}
	if problem := checkLength("keys", len(f.Keys)); problem != nil {
		return nil, problem
	}
	claims := make([]wire.Claim, len(f.Keys))
	for i, key := range f.Keys {
		claims[i], claims[i].Key = kept, key
		if problem := (&wire.Call{Op: wire.OpRelease, Locks: claims[i : i+1]}).Validate(); problem != nil {
			return nil, renamed(problem, fmt.Sprintf("keys[%d]", i))
		}
	}
	return claims, nil
}

func (f *awaitFields) call() (*wire.Call, *wire.Problem) {
	kind, problem := wire.ParseAwaitKind(orElse(f.Kind, "call"))
	if problem != nil {
		return nil, problem
	}
	call := &wire.Call{
		Op:    wire.OpAwait,
		Wait:  orElse(f.Wait, duration{wire.DefaultWait}).Duration,
		Await: &wire.Await{Call: f.Call, Uncertain: f.Uncertain, What: f.What, Kind: kind, Pool: f.Pool, Limit: f.Limit, Connection: f.Connection},
		Site:  f.Site,
	}
	return call, address(call, f.Session)
}

func (f *abortFields) call(session string) (*wire.Call, *wire.Problem) {
	call := &wire.Call{Op: wire.OpAbort, Reason: f.Reason}
	if f.Force {
		call.Flags = wire.Force
	}
	return call, address(call, session)
}

// address validates a call, and points it at a session. Ids are opaque to
// clients, so one that does not parse is only another unknown session.
func address(call *wire.Call, session string) *wire.Problem {
	if session == "" {
		return wire.Invalid("session", "it is missing or empty: give the id of a session")
	}
	if problem := call.Validate(); problem != nil {
		return problem
	}
	var ok bool
	call.Session, ok = wire.ParseSessionID(session)
	if !ok {
		return wire.Problemf(wire.CodeSessionGone, "%.80q is not a whole session id: use the one that opening a session returns, or find it from a part with /v1/sessions?search=", session)
	}
	return nil
}

func checkLength(field string, length int) *wire.Problem {
	switch {
	case length == 0:
		return wire.Invalid(field, "the list is empty: name at least one key")
	case length > wire.MaxKeys:
		return wire.Invalid(field, "%d keys are more than the limit of %d in one call", length, wire.MaxKeys)
	}
	return nil
}

// renamed returns an invalid field's problem under that field's full name.
func renamed(problem *wire.Problem, field string) *wire.Problem {
	return wire.Invalid(field, "%s", strings.TrimPrefix(problem.Detail, problem.Field+": "))
}
