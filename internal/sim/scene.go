package sim

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
)

// scene builds a check.State, in which sessions go by their ids.
type scene struct {
	c     *Cluster
	state check.State
	open  []wire.Session // at the cut, if the run has families or declared waits
}

// scene returns the holds and the families at the cut, with the requests that keep selects.
func (truth *cutTruth) scene(c *Cluster, keep func(*cutPart, *wire.Waiter) bool) *scene {
	s := &scene{c: c}
	for _, part := range truth.parts {
		s.addFamilies(part.sessions)
		for _, lock := range part.locks {
			for _, h := range lock.Holders {
				p := s.party(h.Session)
				p.Lingers = h.LingersUntil != 0
				p.Holds = append(p.Holds, wire.Claim{Key: lock.Key, Mode: h.Mode, Count: h.Count})
			}
			for _, waiter := range lock.Waiters {
				if keep(&part, &waiter) {
					p := s.party(waiter.Session)
					p.Wants, p.Ticket = append(p.Wants, claimOf(lock.Key, &waiter)), waiter.Ticket
				}
			}
		}
	}
	return s
}

func everyWait(*cutPart, *wire.Waiter) bool { return true }

func (s *scene) party(name string) *check.Party {
	i := slices.IndexFunc(s.state, func(p check.Party) bool { return p.Name == name })
	if i < 0 {
		i, s.state = len(s.state), append(s.state, check.Party{Name: name})
	}
	return &s.state[i]
}

// addFamilies adds the sessions of one home. It goes by the parents that the
// clients gave, of which it asks the home only whether they are open.
func (s *scene) addFamilies(open []wire.Session) {
	s.open = append(s.open, open...)
	for i := range open {
		p, linked := s.party(open[i].ID), true
		for child := s.c.watch.sessionNamed(p.Name); child.parent != nil; child = child.parent {
			linked = linked && listedParent(open, child) != nil
			if linked {
				p.Ancestors = append(p.Ancestors, child.parent.id.String())
			} else {
				p.FormerAncestors = append(p.FormerAncestors, child.parent.id.String())
			}
		}
	}
}

// listed returns a session's entry in a listing, or nil.
func listed(open []wire.Session, s *Session) *wire.Session {
	for i := range open {
		if open[i].Name == s.spec.Name {
			return &open[i]
		}
	}
	return nil
}

// listedParent returns the entry of a listed session's parent, or nil if it has none.
func listedParent(open []wire.Session, child *Session) *wire.Session {
	if child.parent == nil {
		return nil
	}
	return listed(open, child.parent)
}

// addCalls adds the declared waits and checkouts that keep selects.
func (s *scene) addCalls(keep func(*declaredWait) bool) *scene {
	for i := range s.open {
		for _, d := range s.c.watch.sessionNamed(s.open[i].ID).declared {
			if p := s.party(s.open[i].ID); keep(d) && d.await.Kind == wire.AwaitCheckout {
				p.Connections++
			} else if keep(d) && d.await.Kind == wire.AwaitPool {
				p.PoolSize = int(d.await.Limit)
			}
			for j := range s.open {
				if keep(d) && s.c.watch.sessionNamed(s.open[j].ID).spec.Serves == d.await.Call {
					p := s.party(s.open[i].ID)
					p.Callees = append(p.Callees, s.open[j].ID)
				}
			}
		}
	}
	return s
}

func everCertain(d *declaredWait) bool { return d.certainFrom != check.Never }

// addRows adds the waits for rows that keep selects.
func (s *scene) addRows(keep func(*rowWait) bool) *scene {
	for _, wait := range s.c.outside.waits {
		if keep(wait) {
			blocker := s.party(wait.blocker.id.String()).Name
			p := s.party(wait.waiter.id.String())
			p.Behind = append(p.Behind, blocker)
		}
	}
	return s
}

func everyRow(*rowWait) bool { return true }

// ranked orders sessions by their root's priority and age, then shallower first, then by id.
func (s *scene) ranked() check.State {
	slices.SortFunc(s.state, func(p, q check.Party) int {
		i, _ := wire.ParseSessionID(p.Name)
		j, _ := wire.ParseSessionID(q.Name)
		a, b := s.c.rootSpec(i), s.c.rootSpec(j)
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.StartedAt, b.StartedAt),
			cmp.Compare(len(p.Ancestors), len(q.Ancestors)), cmp.Compare(i.Origin, j.Origin), cmp.Compare(i.Nonce, j.Nonce))
	})
	for i := range s.state {
		s.state[i].Rank = i
	}
	return s.state
}

// rootSpec returns what a session's root was opened with. One that lingers has no client,
// and is never ranked against anyone.
func (c *Cluster) rootSpec(id wire.SessionID) wire.SessionSpec {
	if s := c.session(id); s != nil {
		return s.root().spec
	}
	return wire.SessionSpec{}
}
