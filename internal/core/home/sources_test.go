package home

import (
	"fmt"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/teams"
)

func TestASilentSourceIsListedButCountsForNothing(t *testing.T) {
	const ttl = wire.Duration(10 * time.Second)
	c := &cluster.State{Now: wire.At(time.Unix(1e9, 0))}
	h := &Home{cluster: c, sources: newSources(c, &cluster.Timing{SourceTTL: ttl})}
	report := func(owner string) *wire.Problem {
		waits := []wire.SourceWait{{ID: "w", Waiter: "a", Blocker: "b"}}
		_, problem := h.takeReport(&protocol.SourceQuery{Name: "db", Owner: owner, Report: wire.SourceReport{Waits: waits}})
		return problem
	}
	pass := func(d wire.Duration) []wire.Source {
		c.Now = c.Now.Add(d)
		h.ForgetSources()
		return h.sources.list()
	}
	began, problem := c.Now, report("first")
	if list := pass(ttl + 1); problem != nil || len(list) != 1 || !list[0].Silent || list[0].LastReport != began || len(h.sources.report()) > 0 {
		t.Fatalf("got %v, and the list %+v", problem, list)
	}
	problem = report("second")
	if list := pass(0); problem != nil || len(list) != 1 || list[0].Silent || list[0].Waits != 1 {
		t.Fatalf("another owner got %v, and the list %+v", problem, list)
	}
	if list := pass(listSilentFor + 1); len(list) > 0 {
		t.Fatalf("a day later the list is %+v", list)
	}
}

func TestOneNameCannotTakeEverySource(t *testing.T) {
	// fill returns how many sources each of the names gets, when they come in turn.
	fill := func(all map[string]teams.Team, names ...string) (taken []int) {
		c := &cluster.State{}
		h := &Home{cluster: c, sources: newSources(c, &cluster.Timing{})}
		h.sources.teams = teams.New(all)
		for _, name := range names {
			count := 0
			for ; count <= maxSources; count++ {
				if _, problem := h.takeReport(&protocol.SourceQuery{Name: fmt.Sprint(name, count), Owner: name}); problem != nil {
					break
				}
			}
			taken = append(taken, count)
		}
		return taken
	}
	client, operator := teams.Team{IsClient: true}, teams.Team{}
	taken := fill(map[string]teams.Team{"hog": client, "meek": client, "admin": operator}, "hog", "meek", "admin")
	if taken[0]+taken[1] != maxSources || taken[1] == 0 || taken[2] == 0 {
		t.Errorf("two clients and an operator got %v", taken)
	}
	if taken := fill(map[string]teams.Team{"hog": client, "admin": operator}, "hog"); taken[0] != maxSources {
		t.Errorf("the only client got %v", taken)
	}
}
