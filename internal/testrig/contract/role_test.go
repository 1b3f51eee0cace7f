//go:build unix

package contract

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// role is what a play knows of one actor.
type role struct {
	name    string
	command Command // the one that it is yet to reply to, or the last
	id, url string  // what it has given out
}

// key returns the first key of its command, if that has any.
func (r *role) key() string {
	if len(r.command.Claims) > 0 {
		return r.command.Claims[0].Key
	}
	return r.command.Key
}

// verbs gives each verb of a scenario its op, and its result unless the line gives another.
var verbs = map[string]struct{ op, result string }{
	"disconnects": {"disconnect", "ok"}, "does": {"do", "running"}, "returns": {"return", "ok"}, "throws": {"throw", "error"},
	"opens": {"open", "ok"}, "closes": {"close", "ok"}, "locks": {"lock", "granted"}, "tries": {"lock", "granted"},
	"unlocks": {"unlock", "ok"}, "downgrades": {"downgrade", "ok"}, "keeps": {"keep", "ok"}, "tells": {"id", "ok"},
	"checks": {"check", "ok"}, "watches": {"watch", "..."}, "campaigns": {"campaign", "granted"}, "asks": {"leader", "ok"},
	"spawns": {"spawn", "ok"}, "awaits": {"await", "..."}, "serves": {"serve", "ok"}, "calls": {"call", "..."},
	"exits": {"exit", "ok"}, "cancels": {"cancel", "cancelled"}, "connects": {"connect", "ok"},
}

// act performs a line that begins with an actor.
func (p *play) act(subject string, words, outcome []string) error {
	name, shared, _ := strings.Cut(subject, "@")
	if len(words) == 0 {
		return p.expect(p.roles[name], outcome)
	}
	verb, known := verbs[words[0]]
	if !known {
		return fmt.Errorf("%q is no verb", words[0])
	}
	if p.roles[name] == nil {
		if err := p.cast(name, shared, verb.op == "connect"); err != nil {
			return err
		}
	}
	r := p.roles[name]
	command, err := p.commandOf(r, words[0], words[1:])
	if err != nil {
		return err
	}
	if p.agent.HasReplied(command.Actor) && verb.op != "cancel" {
		reply, _ := p.agent.Next(command.Actor, p.patience)
		return fmt.Errorf("the scenario has not expected %+v", reply)
	}
	p.agent.Send(command)
	if verb.op != "cancel" {
		r.command = command
	}
	if len(outcome) == 0 {
		outcome = []string{verb.result}
	}
	return p.expect(r, outcome)
}

// cast starts an actor, with the client of the actor shared, or else with one of its own.
func (p *play) cast(name, shared string, connectsItself bool) error {
	p.roles[name] = &role{name: name}
	if shared != "" {
		p.agent.Send(Command{Actor: p.prefix + name, Op: "start", Client: p.prefix + shared})
		return nil
	}
	p.agent.Send(Command{Actor: p.prefix + name, Op: "start", Client: p.prefix + name})
	p.t.Cleanup(func() { // by another actor, since this one may be blocked
		p.agent.Send(Command{Actor: p.prefix + name + ".end", Op: "start", Client: p.prefix + name})
		p.agent.Send(Command{Actor: p.prefix + name + ".end", Op: "disconnect"})
	})
	if connectsItself {
		return nil
	}
	return p.act(name, []string{"connects"}, nil)
}

func (p *play) commandOf(r *role, verb string, words []string) (Command, error) {
	c := Command{Actor: p.prefix + r.name, Op: verbs[verb].op}
	switch verb {
	case "connects":
		p.address(r, &c)
	case "does", "opens", "campaigns":
		c.Name = r.name
	case "locks":
		c.WaitMS = -1
	}
	var plain []string
	for _, word := range words {
		name, value, isSetting := strings.Cut(word, "=")
		if !isSetting {
			plain = append(plain, word)
		} else if err := p.set(&c, name, value); err != nil {
			return c, err
		}
	}
	switch verb {
	case "locks", "tries":
		c.Claims = p.claims(plain)
	case "unlocks":
		c.Keys = p.prefixed(plain)
	case "downgrades", "campaigns", "asks":
		c.Key = p.prefix + plain[len(plain)-1]
	case "keeps":
		c.Key = p.prefix + plain[0]
		c.Count, _ = strconv.Atoi(plain[1])
	case "spawns", "awaits":
		c.Actors = p.guests(plain)
	case "calls": // HANDLER at SERVICE
		c.URL = p.roles[plain[2]].url + "/" + p.guests(plain[:1])[0]
	}
	return c, nil
}

// address gives a client its own way to each node.
func (p *play) address(r *role, c *Command) {
	n, scheme := new(network), "http://"
	if p.cluster.TLS != nil {
		scheme, c.Token, c.CA = "https://", appToken, p.venue.ca
	}
	for _, node := range p.cluster.Nodes {
		c.Addrs = append(c.Addrs, scheme+n.reach(p.t, node.HTTP))
	}
	p.networks[r.name] = n
}

func (p *play) set(c *Command, name, value string) (err error) {
	durations := map[string]*int64{"ttl": &c.TTLMS, "wait": &c.WaitMS, "at-least": &c.AtLeastMS, "at-most": &c.AtMostMS, "give-up": &c.GiveUpMS}
	switches := map[string]*bool{"durable": &c.Durable, "release-on-deadlock": &c.ReleaseOnDeadlock, "detached": &c.Detached}
	switch {
	case durations[name] != nil:
		var d time.Duration
		d, err = time.ParseDuration(value)
		*durations[name] = d.Milliseconds()
	case switches[name] != nil:
		*switches[name] = value == "yes"
	case name == "priority":
		c.Priority, err = strconv.ParseInt(value, 10, 64)
	case name == "name":
		c.Name = value
	case name == "parent":
		c.Parent = p.roles[value].id
	case name == "token":
		c.Token = value
	case name == "trust" && value == "system":
		c.CA = ""
	case name == "nodes" && value == "down":
		c.Addrs = []string{new(network).reach(p.t, nowhere)}
	case name == "nodes" && value == "first-down":
		c.Addrs = append([]string{new(network).reach(p.t, nowhere)}, c.Addrs...)
	case strings.HasPrefix(name, "label."):
		c.Labels = map[string]string{strings.TrimPrefix(name, "label."): value}
	default:
		err = fmt.Errorf("%s=%s is no setting", name, value)
	}
	return err
}

// claims reads keys, each of which may be followed by "shared", or by a count and a limit.
func (p *play) claims(words []string) (claims []wire.Claim) {
	for _, word := range words {
		var count, limit uint32
		_, err := fmt.Sscanf(word, "%d/%d", &count, &limit)
		switch last := len(claims) - 1; {
		case err == nil:
			claims[last].Mode, claims[last].Count, claims[last].Limit = wire.Permit, count, limit
		case word == "shared":
			claims[last].Mode = wire.Shared
		default:
			claims = append(claims, wire.Claim{Key: p.prefix + word, Mode: wire.Exclusive})
		}
	}
	return claims
}

func (p *play) prefixed(names []string) (full []string) {
	for _, name := range names {
		full = append(full, p.prefix+name)
	}
	return full
}

// guests notes actors that another actor starts.
func (p *play) guests(names []string) []string {
	for _, name := range names {
		p.roles[name] = &role{name: name}
	}
	return p.prefixed(names)
}

// expect checks an actor's next reply. The outcome is a result, or several with |
// between them, and then perhaps something more that must be true of it.
func (p *play) expect(r *role, outcome []string) error {
	switch outcome[0] {
	case "waits":
		return p.expectWaiting(r)
	case "...":
		return nil
	}
	reply, err := p.agent.Next(p.prefix+r.name, p.patience)
	if err != nil {
		return err
	}
	key := r.key()
	facts := map[string]bool{
		"higher": reply.Fence > p.fences[key], "same": reply.Fence == p.fences[key],
		"final": reply.Final, "nobody": reply.Value == "", reply.Value: true,
	}
	if !slices.Contains(strings.Split(outcome[0], "|"), reply.Result) || len(outcome) > 1 && !facts[outcome[1]] {
		return fmt.Errorf("got %+v", reply)
	}
	switch {
	case reply.Result == "granted":
		p.fences[key] = reply.Fence
	case r.command.Op == "id":
		r.id = reply.Value
	case r.command.Op == "serve":
		r.url = reply.Value
	}
	return nil
}

// expectWaiting checks that an actor has not replied, and that a request of its is in a queue.
func (p *play) expectWaiting(r *role) error {
	key := r.key()
	queued := func() error {
		lock, err := p.lockOf(key)
		if slices.ContainsFunc(lock.Waiters, func(w wire.Waiter) bool { return strings.HasPrefix(w.Name, r.name) }) {
			return nil
		}
		return errors.Join(errors.New("it is not in the key's queue"), err)
	}
	var err error
	if key != "" {
		err = p.eventually(queued)
	}
	if p.agent.HasReplied(p.prefix + r.name) {
		reply, _ := p.agent.Next(p.prefix+r.name, p.patience)
		return fmt.Errorf("got %+v", reply)
	}
	return err
}
