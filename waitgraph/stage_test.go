package waitgraph

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	homes  = 3
	second = wire.Duration(time.Second)
	noon   = wire.Instant(1_900_000_000 * second)
)

// stage builds a cut from named actors, who are spread over three homes. They
// grow younger, and their requests later, in the order of first mention.
type stage struct {
	Cut
	actors map[string]*Party
	names  []string // by nonce
	clock  uint64
}

func newStage() *stage {
	s := &stage{Cut: Cut{ID: "cut", Time: noon}, actors: map[string]*Party{}}
	for i := range homes {
		s.Reports = append(s.Reports, Report{Node: wire.NodeID(i + 1), Name: fmt.Sprint("n", i+1), Time: noon})
	}
	return s
}

func (s *stage) actor(name string) *Party {
	if s.actors[name] == nil {
		n := len(s.names)
		id := wire.SessionID{Origin: wire.Origin(n%homes + 1), Nonce: uint64(n)}
		s.actors[name] = &Party{Session: id, Name: name, StartedAt: wire.Instant(n + 1)}
		s.names = append(s.names, name)
	}
	return s.actors[name]
}

// child makes a new actor the child of another.
func (s *stage) child(parent, name string) *stage {
	above, p := s.actor(parent), s.actor(name)
	p.Parent, p.Session.Origin, p.Priority, p.StartedAt = above.Session, above.Session.Origin, above.Priority, above.StartedAt
	s.home(name).Parties = append(s.home(name).Parties, *above, *p)
	return s
}

// call declares a wait for a new actor. What is "Await", or names a call; with a
// question mark after it, the wait is uncertain.
func (s *stage) call(caller, what, callee string) *stage {
	s.actor(caller)
	s.actor(callee).Serves = HashCall(callee)
	s.home(callee).Parties = append(s.home(callee).Parties, *s.actor(callee))
	return s.declare(caller, what, callee)
}

func (s *stage) declare(caller, what, call string) *stage {
	s.clock++
	what, uncertain := strings.CutSuffix(what, "?")
	s.home(caller).Awaits = append(s.home(caller).Awaits, Await{
		Party: *s.actor(caller), ID: s.clock, Call: HashCall(call), What: what, Uncertain: uncertain, Since: noon.Add(-second),
	})
	return s
}

func (s *stage) id(name string) string    { return s.actor(name).Session.String() }
func (s *stage) home(name string) *Report { return &s.Reports[s.actor(name).Session.Origin-1] }

func exclusive(key string) wire.Claim { return wire.Claim{Key: key, Mode: wire.Exclusive} }
func shared(key string) wire.Claim    { return wire.Claim{Key: key, Mode: wire.Shared} }
func permits(key string, count, limit int) wire.Claim {
	return wire.Claim{Key: key, Mode: wire.Permit, Count: uint32(count), Limit: uint32(limit)}
}

func (s *stage) hold(name string, claims ...wire.Claim) *stage {
	home := s.home(name)
	for _, c := range claims {
		s.clock++
		hold := wire.Hold{Key: c.Key, Mode: c.Mode, Count: c.Count, Fence: wire.Fence(s.clock), Since: noon.Add(-2 * second)}
		home.Holdings = append(home.Holdings, Holding{*s.actor(name), hold})
	}
	return s
}

// wait queues a request that has reached every node.
func (s *stage) wait(name string, claims ...wire.Claim) *stage {
	s.clock++
	home := s.home(name)
	home.Waits = append(home.Waits, Wait{
		Party: *s.actor(name), ID: s.clock, Request: s.clock, Claims: claims, Since: noon.Add(-second),
		Ticket: wire.Ticket{Time: int64(s.clock), Node: home.Node},
	})
	for i := range s.Reports {
		if r := &s.Reports[i]; r != home {
			r.Deferred = append(r.Deferred, RequestRef{home.Node, s.clock})
		}
	}
	return s
}

// ring makes each of size actors hold a key and wait for the next one's.
func (s *stage) ring(prefix string, size int) *stage {
	for i := range size {
		name := prefix + strconv.Itoa(i)
		s.hold(name, exclusive("key/"+name)).wait(name, exclusive("key/"+prefix+strconv.Itoa((i+1)%size)))
	}
	return s
}

// source returns a source of the first node, which can cancel unless its name starts with "fixed".
func (s *stage) source(name string) *Source {
	r := &s.Reports[0]
	i := slices.IndexFunc(r.Sources, func(from Source) bool { return from.Name == name })
	if i < 0 {
		i = len(r.Sources)
		r.Sources = append(r.Sources, Source{Name: name, CanCancel: !strings.HasPrefix(name, "fixed"), Serial: 1})
	}
	return &r.Sources[i]
}

// report adds an outside wait, whose id is its waiter. Actors go by their session ids.
func (s *stage) report(source, waiter, blocker, resource string) *stage {
	wait := wire.SourceWait{ID: waiter, Waiter: waiter, Blocker: blocker, Resource: resource}
	for _, name := range []*string{&wait.Waiter, &wait.Blocker} {
		if s.actors[*name] != nil {
			*name = s.id(*name)
		}
	}
	from := s.source(source)
	from.Waits = append(from.Waits, OutsideWait{Wait: wait, First: from.Serial, Since: noon.Add(-second)})
	return s
}

// close takes out all that a session has and wants in lockd.
func (s *stage) close(ids ...wire.SessionID) {
	closed := map[wire.SessionID]bool{}
	for _, id := range ids {
		closed[id] = true
	}
	for i := range s.Reports {
		r := &s.Reports[i]
		r.Waits = slices.DeleteFunc(r.Waits, func(w Wait) bool { return closed[w.Party.Session] })
		r.Awaits = slices.DeleteFunc(r.Awaits, func(a Await) bool { return closed[a.Party.Session] })
		r.Parties = slices.DeleteFunc(r.Parties, func(p Party) bool { return closed[p.Session] })
		r.Holdings = slices.DeleteFunc(r.Holdings, func(h Holding) bool { return closed[h.Party.Session] })
	}
}

func (s *stage) name(id string) string {
	if session, ok := wire.ParseSessionID(id); ok {
		return s.names[session.Nonce]
	}
	return id
}

// outcome puts a plan in a few words, such as "abort bob (bob alice); move carol".
func (s *stage) outcome(plan Plan) string {
	var parts []string
	for _, v := range plan.Verdicts {
		var cycle []string
		for _, step := range v.Incident.Cycle {
			cycle = append(cycle, s.name(step.Session))
		}
		action := "report"
		if v.Incident.Victim != "" {
			action = "abort " + s.name(v.Incident.Victim)
		}
		if v.Incident.Final {
			action += " finally"
		}
		for _, c := range v.Cancels {
			action += " cancel " + c.Source + "/" + c.ID
		}
		parts = append(parts, action+" ("+strings.Join(cycle, " ")+")")
	}
	for _, move := range plan.Moves {
		parts = append(parts, "move "+s.name(move.Session.String()))
	}
	return strings.Join(parts, "; ")
}
