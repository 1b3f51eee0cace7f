//go:build unix

package contract

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

var plays atomic.Int64

// founding lets one cluster start at a time, so that other plays' leases are not starved.
var founding sync.Mutex

// play is one scenario on one client.
type play struct {
	t        *testing.T
	venue    *venue
	client   Client
	agent    *Agent
	cluster  *proctest.Cluster
	prefix   string // keeps its keys and actors apart from other plays'
	patience time.Duration

	roles    map[string]*role
	networks map[string]*network   // by the actor whose client it is
	fences   map[string]wire.Fence // the latest of each key
}

func newPlay(t *testing.T, v *venue, c Client, agent *Agent) *play {
	return &play{
		t: t, venue: v, client: c, agent: agent, cluster: v.plain,
		prefix: fmt.Sprint("play", plays.Add(1), "."), patience: testenv.Patience / 3,
		roles: map[string]*role{}, networks: map[string]*network{}, fences: map[string]wire.Fence{},
	}
}

func (p *play) perform(scenario string) error {
	for i, line := range strings.Split(scenario, "\n") {
		line, _, _ = strings.Cut(line, "#")
		action, outcome, _ := strings.Cut(line, "->")
		words := strings.Fields(action)
		if len(words) == 0 {
			continue
		}
		began := time.Now()
		if err := p.step(words, strings.Fields(outcome)); err != nil {
			return fmt.Errorf("line %d: %s: %w", i+1, strings.TrimSpace(line), err)
		}
		if took := time.Since(began); took > 200*time.Millisecond {
			p.t.Logf("%s: took %v", strings.TrimSpace(line), took.Round(time.Millisecond))
		}
	}
	return nil
}

func (p *play) step(words, outcome []string) error {
	switch subject, rest := words[0], words[1:]; subject {
	case "with":
		return p.setUp(strings.Join(rest, " "))
	case "wait":
		pause, err := time.ParseDuration(rest[0])
		time.Sleep(pause)
		return err
	case "key":
		return p.eventually(func() error { return p.checkKey(p.prefix+rest[0], strings.Join(rest[1:], " ")) })
	case "pause":
		return p.agent.Process.Signal(syscall.SIGSTOP)
	case "resume":
		return p.agent.Process.Signal(syscall.SIGCONT)
	case "cut", "mute", "silence", "isolate", "heal", "kill", "freeze", "stop", "abort":
		if rest[0] == "the" { // home or holder of a key
			return p.strike(subject, p.prefix+rest[len(rest)-1])
		}
		disturb(p.networks[rest[0]], subject)
		return nil
	default:
		return p.act(subject, rest, outcome)
	}
}

func (p *play) setUp(need string) error {
	switch need {
	case "TLS and tokens":
		p.cluster = p.venue.secure
	case "its own nodes": // far enough apart for a close to be answered early
		founding.Lock()
		defer founding.Unlock()
		p.cluster = proctest.Start(p.t, proctest.Options{Binary: *binary, Size: 3, Place: proctest.Distance(p.t, time.Millisecond)})
	case "its own process":
		p.agent = StartAgent(p.t, p.client.Command(p.t))
	default:
		return errors.New("there is no such setting")
	}
	return nil
}

func disturb(n *network, fault string) {
	n.isolate(fault == "isolate")
	switch fault {
	case "cut", "heal":
		n.cut()
	default:
		n.lose(fault != "mute")
	}
}

// strike does something to the holder of key, or to its home.
func (p *play) strike(fault, key string) error {
	session, err := p.holderOf(key)
	if err != nil {
		return err
	}
	if fault == "abort" {
		return p.ask("POST", "/v1/sessions/"+session.ID+"/abort", nil)
	}
	home := p.cluster.Nodes[slices.IndexFunc(p.cluster.Nodes, func(n *proctest.Node) bool { return n.Name == session.Node })]
	if fault == "silence" {
		for _, n := range p.networks {
			n.silence(home.HTTP)
		}
		return nil
	}
	others := p.cluster.Except(home)
	p.cluster = &proctest.Cluster{Options: p.cluster.Options, Nodes: append(others, home)} // so that ask gets a live one
	return map[string]func(...*proctest.Node) error{"kill": proctest.Kill, "freeze": proctest.Freeze, "stop": proctest.Stop}[fault](home)
}

func (p *play) ask(method, path string, answer any) error {
	return p.cluster.Nodes[0].Call(p.t.Context(), method, path, nil, answer)
}

func (p *play) eventually(check func() error) error {
	deadline := time.Now().Add(p.patience)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

func (p *play) lockOf(key string) (wire.Lock, error) {
	var page wire.LockPage
	if err := p.ask("GET", "/v1/locks?key="+url.QueryEscape(key), &page); err != nil || len(page.Locks) == 0 {
		return wire.Lock{}, err
	}
	return page.Locks[0], nil
}

func (p *play) holderOf(key string) (session wire.Session, err error) {
	lock, err := p.lockOf(key)
	if err != nil || len(lock.Holders) == 0 {
		return session, errors.Join(errors.New("nobody holds it"), err)
	}
	err = p.ask("GET", "/v1/sessions/"+lock.Holders[0].Session, &session)
	return session, err
}

func (p *play) checkKey(key, claim string) error {
	verb, want, _ := strings.Cut(claim, " ")
	var got string
	var err error
	switch {
	case claim == "is suspected":
		got, err = p.suspicion(key)
	case verb == "is":
		got, err = p.state(key)
	case verb == "had":
		got, err = p.deadlocks(key)
	case verb == "has":
		return p.checkHolder(key, strings.Fields(want))
	}
	if err == nil && got != want {
		return fmt.Errorf("it %s %s", verb, got)
	}
	return err
}

// state describes a key, such as "alice:shared bob:shared | carol".
func (p *play) state(key string) (string, error) {
	lock, err := p.lockOf(key)
	var words []string
	for _, h := range lock.Holders {
		words = append(words, h.Name+map[wire.Mode]string{wire.Shared: ":shared", wire.Permit: fmt.Sprint(":", h.Count)}[h.Mode])
	}
	slices.Sort(words)
	for _, w := range lock.Waiters {
		words = append(words, "|", w.Name)
	}
	if len(words) == 0 {
		return "free", err
	}
	return strings.Join(words, " "), err
}

func (p *play) suspicion(key string) (string, error) {
	var page struct{ Stuck []wire.Stuck }
	err := p.ask("GET", "/v1/stuck", &page)
	if slices.ContainsFunc(page.Stuck, func(s wire.Stuck) bool { return s.Suspected && slices.Contains(s.Keys, key) }) {
		return "suspected", err
	}
	return "not suspected", err
}

func (p *play) deadlocks(key string) (string, error) {
	var page wire.IncidentPage
	err := p.ask("GET", "/v1/deadlocks?limit=1000", &page)
	count := 0
	for _, incident := range page.Deadlocks {
		if slices.ContainsFunc(incident.Cycle, func(step wire.Step) bool { return step.Key == key }) {
			count++
		}
	}
	if count == 1 {
		return "1 deadlock", err
	}
	return fmt.Sprint(count, " deadlocks"), err
}

var siteInAnAgent = regexp.MustCompile(`^(\w[^\n]*)?agent[^\n]*:\d+`)

// checkHolder checks the fields and labels of key's holder.
func (p *play) checkHolder(key string, wants []string) error {
	session, err := p.holderOf(key)
	if err != nil {
		return err
	}
	has := map[string]bool{
		"durable":  session.Durable,
		"own-site": len(session.Locks) > 0 && siteInAnAgent.MatchString(session.Locks[0].Site),
		"own-pid":  session.Labels["pid"] == strconv.Itoa(p.agent.Process.Pid),
		fmt.Sprint("priority=", session.Priority): true,
		fmt.Sprint("ttl=", session.TTL):           true,
	}
	for name, value := range session.Labels {
		has[name], has[name+"="+value] = value != "", true
	}
	if i := slices.IndexFunc(wants, func(want string) bool { return !has[want] }); i >= 0 {
		return fmt.Errorf("it lacks %s: %+v", wants[i], session)
	}
	return nil
}
