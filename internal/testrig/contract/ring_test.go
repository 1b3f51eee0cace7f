//go:build unix

package contract

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// program is an agent, with where its sites start from and how their files end.
type program struct {
	client, project, ending string
	agent                   *Agent
}

// The caller holds a key and calls the callee, which needs the rival's key, while the
// rival needs the caller's. Each language takes each part, and is the victim in two.
func TestRingOfThreeLanguages(t *testing.T) {
	programs := []program{
		{client: "go", project: ".", ending: ".go"},
		{client: "python-threads", project: "clients/python/tests", ending: ".py"},
		{client: "typescript", project: "clients/typescript", ending: ".ts"},
	}
	for i, p := range programs {
		at := slices.IndexFunc(Clients, func(c Client) bool { return c.Name == p.client })
		programs[i].agent = StartAgent(t, Clients[at].Command(t))
	}
	cluster := startCluster(t)
	for turn := range programs {
		for _, victim := range []string{"caller", "rival"} {
			caller, callee, rival := programs[turn], programs[(turn+1)%3], programs[(turn+2)%3]
			t.Run(fmt.Sprintf("%s calls %s, and the %s loses", caller.client, callee.client, victim), func(t *testing.T) {
				r := ring{t, cluster, fmt.Sprint(victim, turn)}
				incident := r.play(caller, callee, rival, victim)
				for _, p := range programs {
					p.checkIsNamed(t, incident)
				}
			})
		}
	}
}

type ring struct {
	t       *testing.T
	cluster *proctest.Cluster
	prefix  string // of its keys and actors
}

// member is one actor of a ring.
type member struct {
	ring
	agent *Agent
	name  string
}

func (r ring) join(p program, name string) member {
	m := member{r, p.agent, r.prefix + "-" + name}
	m.send(Command{Op: "start", Client: m.name})
	m.ask(Command{Op: "connect", Addrs: r.cluster.URLs()}, "ok")
	return m
}

func (m member) send(command Command) {
	command.Actor = m.name
	m.agent.Send(command)
}

func (m member) expect(results ...string) Reply {
	m.t.Helper()
	reply, err := m.agent.Next(m.name, testenv.Patience)
	testenv.Check(m.t, err)
	if !slices.Contains(results, reply.Result) {
		m.t.Fatalf("got %+v, want %v", reply, results)
	}
	return reply
}

func (m member) ask(command Command, result string) Reply {
	m.t.Helper()
	m.send(command)
	return m.expect(result)
}

func (r ring) lock(key string) Command {
	return Command{Op: "lock", WaitMS: -1, Claims: []wire.Claim{{Key: r.prefix + "/" + key, Mode: wire.Exclusive}}}
}

// play closes the ring, has all three finish, and returns the ring's one incident.
func (r ring) play(callerIn, calleeIn, rivalIn program, victim string) *wire.Incident {
	caller, callee, rival := r.join(callerIn, "caller"), r.join(calleeIn, "callee"), r.join(rivalIn, "rival")
	url := callee.ask(Command{Op: "serve"}, "ok").Value
	priority := map[string]int64{victim: -1}
	call := func(name string) member {
		handler := member{r, callee.agent, r.prefix + "-" + name}
		caller.send(Command{Op: "call", URL: url + "/" + handler.name})
		handler.ask(Command{Op: "do"}, "running")
		handler.send(r.lock("stock"))
		return handler
	}
	finish := func(handler member) {
		handler.expect("granted")
		handler.ask(Command{Op: "return"}, "ok")
		handler.ask(Command{Op: "exit"}, "ok")
	}

	caller.ask(Command{Op: "do", Priority: priority["caller"]}, "running")
	caller.ask(r.lock("order"), "granted")
	rival.ask(Command{Op: "do", Priority: priority["rival"]}, "running")
	rival.ask(r.lock("stock"), "granted")
	handler := call("handler")
	rival.send(r.lock("order"))

	if victim == "rival" {
		rival.expect("deadlock")
		rival.ask(Command{Op: "throw"}, "running")
		finish(handler)
		caller.expect("ok")
		caller.ask(Command{Op: "return"}, "ok")
		rival.ask(r.lock("stock"), "granted")
		rival.ask(r.lock("order"), "granted")
		rival.ask(Command{Op: "return"}, "ok")
	} else {
		caller.expect("deadlock", "cancelled")
		caller.ask(Command{Op: "throw"}, "running")
		rival.expect("granted")
		rival.ask(Command{Op: "return"}, "ok")
		handler.expect("granted", "cancelled") // Go's ends with its request
		handler.send(Command{Op: "return"})
		handler.expect("ok")
		handler.ask(Command{Op: "exit"}, "ok")
		caller.ask(r.lock("order"), "granted")
		finish(call("second-handler"))
		caller.expect("ok")
		caller.ask(Command{Op: "return"}, "ok")
	}
	return r.incident()
}

func (r ring) incident() *wire.Incident {
	var page wire.IncidentPage
	testenv.Eventually(r.t, "the incident is listed", func() bool {
		page = wire.IncidentPage{}
		testenv.Check(r.t, r.cluster.Nodes[0].Call(r.t.Context(), "GET", "/v1/deadlocks", nil, &page))
		page.Deadlocks = slices.DeleteFunc(page.Deadlocks, func(i *wire.Incident) bool { return !strings.Contains(i.Summary, r.prefix+"/") })
		return len(page.Deadlocks) > 0
	})
	incident := page.Deadlocks[0]
	throughCall := slices.ContainsFunc(incident.Cycle, func(step wire.Step) bool { return step.Via == wire.ViaCall })
	if len(page.Deadlocks) != 1 || len(incident.Cycle) != 3 || !throughCall {
		r.t.Fatalf("want one ring of three through a call, and got %d, the last being %+v", len(page.Deadlocks), incident)
	}
	return incident
}

var lockCall = regexp.MustCompile(`\.(lock|Acquire)\(`)

// checkIsNamed checks that the incident's summary has a line of the program, and that the line locks.
func (p program) checkIsNamed(t *testing.T, incident *wire.Incident) {
	for _, step := range incident.Cycle {
		for _, site := range []string{step.Site, step.HeldSite} {
			frames := wire.Frames(site)
			if len(frames) == 0 || !strings.HasSuffix(frames[0].File, p.ending) {
				continue
			}
			source, err := os.ReadFile(filepath.Join(Root, p.project, frames[0].File))
			testenv.Check(t, err)
			told := strings.Contains(incident.Summary, fmt.Sprint(frames[0].File, ":", frames[0].Line))
			if told && lockCall.MatchString(strings.Split(string(source), "\n")[frames[0].Line-1]) {
				return
			}
		}
	}
	t.Errorf("no line of %s that locks is in %+v", p.client, incident)
}
