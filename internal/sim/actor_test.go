package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// actor is a named session of a scenario.
type actor struct {
	*Session
	script  *script
	calls   []*operation // by seq, from 1
	blocked bool         // on a row or the pool
}

// actor finds or makes the one that "name" or "name@node" means.
func (s *script) actor(word string, rest []string) *actor {
	name, node, _ := strings.Cut(word, "@")
	a := s.actors[name]
	if a == nil {
		spec := wire.SessionSpec{
			Name: name, TTL: s.duration(cmp.Or(option(rest, "ttl"), "1s")),
			Priority:          int64(s.number(cmp.Or(option(rest, "priority"), "0"))),
			Durable:           option(rest, "durable") == "yes",
			ReleaseOnDeadlock: option(rest, "on_deadlock") == "release",
			Serves:            option(rest, "serves"),
			AtLeast:           s.duration(cmp.Or(option(rest, "at_least"), "0s")),
			AtMost:            s.duration(cmp.Or(option(rest, "at_most"), "0s")),
		}
		if elder := s.actors[option(rest, "age_of")]; elder != nil {
			spec.StartedAt = elder.spec.StartedAt
		}
		a = &actor{Session: s.NewSession(s.machine(node).index, spec), script: s}
		if parent := s.actors[option(rest, "parent")]; parent != nil {
			a.childOf(parent.Session)
		}
		if s.actors[name] = a; option(rest, "origin") == "any" {
			a.id.Origin = 0
		}
	} else if node != "" {
		a.via = s.machine(node)
	}
	return a
}

func (a *actor) act(verb string, args []string) {
	switch s := a.script; verb {
	case "opens":
		a.do(wire.Call{Op: wire.OpOpen}, "")
	case "locks":
		a.do(wire.Call{Op: wire.OpAcquire, Locks: a.claims(args, wire.Exclusive), Wait: s.duration(cmp.Or(option(args, "wait"), "1m"))}, "")
	case "tries":
		a.do(wire.Call{Op: wire.OpAcquire, Locks: a.claims(args, wire.Exclusive)}, "")
	case "releases", "keeps":
		a.do(wire.Call{Op: wire.OpRelease, Locks: a.claims(args, wire.None)}, "released")
	case "renews":
		a.do(wire.Call{Op: wire.OpRenew}, "renewed")
	case "closes":
		call := wire.Call{Op: wire.OpClose}
		if slices.Contains(args, "early") {
			call.Flags = wire.Early
		}
		a.do(call, "closed")
	case "repeats":
		a.send(a.op)
	case "replays":
		a.echoes = true
		s.call(a.via, a.calls[s.number(args[0])-1].call, func(r *reply) { a.tell(&r.Answer.Answer, "done", "'s late copy") })
	case "hangs":
		a.op.attempt.hangUp()
		a.drop()
	case "dies":
		a.Die()
	case "sleeps":
		a.ended = true
	case "freezes":
		a.asleepUntil = s.Now() + s.duration(args[0]).Std()
	case "awaits":
		a.await(args[0], !slices.Contains(args, "maybe"))
	case "abandons":
		a.declared[len(a.declared)-1].withdraw()
	case "drops":
		a.declared[len(a.declared)-1].hangUp()
	case "forgets":
		a.declared[len(a.declared)-1].stop()
	case "updates":
		a.update(args[0])
	case "connects":
		a.blocked = true
		s.connections.take(a.Session, func(granted bool) {
			a.blocked = false
			s.say("%v: %s", a, map[bool]string{true: "has a connection", false: "gets no connection"}[granted])
		})
	case "disconnects":
		s.connections.giveBack(a.Session, !slices.Contains(args, "silently"))
	case "commits":
		s.outside.commit(a.Session)
	default:
		s.t.Fatalf("%v cannot %q", a, verb)
	}
}

// await declares a wait, or says again how certain the last one is.
func (a *actor) await(call string, certain bool) {
	if len(a.declared) == 0 || a.declared[len(a.declared)-1].await.Call != call {
		a.waitFor(call, certain, wire.MaxWait, func(answer *wire.Answer) { a.tell(answer, "", "'s wait for "+call) })
	}
	d := a.declared[len(a.declared)-1]
	d.setCertain(certain)
	d.send()
}

func (a *actor) do(call wire.Call, success string) {
	a.Do(call, func(answer *wire.Answer) { a.tell(answer, success, "") })
	a.calls = append(a.calls, a.op)
}

func (a *actor) tell(answer *wire.Answer, success, suffix string) {
	hold := describeHold
	if a.script.fences {
		hold = func(h wire.Hold) string { return fmt.Sprint(describeHold(h), ", fence ", h.Fence) }
	}
	text := success
	switch p := answer.Problem; {
	case p != nil && p.Deadlock != nil:
		text = fmt.Sprintf("%s (%s)", p.Code, describeCycle(p.Deadlock))
	case p != nil:
		text = string(p.Code)
	case answer.Fence != 0:
		text = "granted " + describeEach(answer.Holds, hold)
	case answer.Info != nil && success != "":
		text = "holds " + cmp.Or(describeEach(answer.Info.Locks, hold), "nothing")
	}
	if text != "" {
		a.script.say("%v%s: %s", a, suffix, text)
	}
}

// claims reads keys, each of which may be followed by "shared", or by permits
// such as "2/10", or in a release "2".
func (a *actor) claims(words []string, mode wire.Mode) (claims []wire.Claim) {
	for _, word := range words {
		count, limit, _ := strings.Cut(word, "/")
		switch last := len(claims) - 1; {
		case strings.Contains(word, "="):
		case word == "shared":
			claims[last].Mode = wire.Shared
		case word[0] <= '9':
			claims[last].Mode = wire.Permit
			claims[last].Count, claims[last].Limit = uint32(a.script.number(count)), uint32(a.script.number(cmp.Or(limit, "0")))
		default:
			claims = append(claims, wire.Claim{Key: word, Mode: mode})
		}
	}
	return claims
}

// update locks "database/row". The database named "archive" cannot cancel a wait,
// and the one named "simple" does not number its reports.
func (a *actor) update(name string) {
	o := &a.script.outside
	dbName, rowName, _ := strings.Cut(name, "/")
	i := slices.IndexFunc(o.databases, func(db *database) bool { return db.name == dbName })
	if i < 0 {
		i = len(o.databases)
		o.addDatabase(dbName, dbName != "archive").numbered = dbName != "simple"
	}
	a.blocked = true
	o.lock(a.Session, o.databases[i].row(rowName), func(granted bool) {
		if a.blocked = false; granted {
			a.script.say("%v: has %s", a, name)
		} else {
			a.script.say("%v: cancelled at %s", a, name)
		}
	})
}
