package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/contract"
	"github.com/lockd/lockd/internal/testrig/proctest"
)

// replyWithin outlasts any round. A worker that waits too long is noticed when that ends.
const replyWithin = 10 * time.Minute

// Guest is a client in another language, in a process of its own. Workers tell it
// what to do as the contract's scenarios do, and record its answers as the Go client's.
type Guest struct {
	Name   string
	Grants atomic.Int64

	agent   *contract.Agent
	clients int // each tries the node of its number first

	mu     sync.Mutex
	actors int
	idle   []string // actors that have no session
}

// NewGuest has an agent make one client for each node.
func NewGuest(ctx context.Context, name string, agent *contract.Agent, c *proctest.Cluster) (*Guest, error) {
	urls := c.URLs()
	g := &Guest{Name: name, agent: agent, clients: len(urls)}
	for i := range urls {
		connect := contract.Command{Op: "connect", Addrs: slices.Concat(urls[i:], urls[:i]), Token: c.Token, CA: c.CA}
		if c.TLS != nil {
			connect.ServerName = c.TLS.ServerName
		}
		s := &guestSession{guest: g, actor: g.newActor(i)}
		if _, err := s.call(ctx, connect); err != nil {
			return nil, err
		}
		g.idle = append(g.idle, s.actor)
	}
	return g, nil
}

func (g *Guest) newActor(client int) string {
	g.actors++
	actor := fmt.Sprint("worker", g.actors)
	g.agent.Send(contract.Command{Actor: actor, Op: "start", Client: fmt.Sprint("client", client)})
	return actor
}

func (g *Guest) takeActor() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.idle) == 0 {
		return g.newActor(rand.N(g.clients))
	}
	actor := g.idle[0]
	g.idle = g.idle[1:]
	return actor
}

// giveBack keeps an actor for another session, unless it may still be in a command.
func (g *Guest) giveBack(ctx context.Context, actor string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if ctx.Err() == nil {
		g.idle = append(g.idle, actor)
	}
}

func (g *Guest) open(ctx context.Context, name string, ttl time.Duration) (*guestSession, error) {
	s := &guestSession{guest: g, actor: g.takeActor()}
	if _, err := s.call(ctx, contract.Command{Op: "open", Name: name, TTLMS: ttl.Milliseconds()}); err != nil {
		g.giveBack(ctx, s.actor)
		return nil, err
	}
	reply, err := s.call(ctx, contract.Command{Op: "id"})
	if err != nil {
		_ = s.Close(ctx) // its lease ends it at the latest
	}
	s.id = reply.Value
	return s, err
}

type guestSession struct {
	guest    *Guest
	actor    string
	id       string
	deadline time.Time
}

func (s *guestSession) ID() string          { return s.id }
func (s *guestSession) Deadline() time.Time { return s.deadline }

func (s *guestSession) Acquire(ctx context.Context, wait time.Duration, claims ...wire.Claim) (wire.Fence, error) {
	lock := contract.Command{Op: "lock", Claims: claims, WaitMS: wait.Milliseconds()}
	if wait == client.Forever {
		lock.WaitMS = -1
	}
	reply, err := s.call(ctx, lock)
	return reply.Fence, err
}

func (s *guestSession) Unlock(ctx context.Context, keys ...string) error {
	_, err := s.call(ctx, contract.Command{Op: "unlock", Keys: keys})
	return err
}

func (s *guestSession) renew(ctx context.Context) error {
	_, err := s.call(ctx, contract.Command{Op: "check"})
	return err
}

func (s *guestSession) Close(ctx context.Context) error {
	defer s.guest.giveBack(ctx, s.actor)
	_, err := s.call(ctx, contract.Command{Op: "close"})
	return err
}

func (s *guestSession) call(ctx context.Context, command contract.Command) (contract.Reply, error) {
	type result struct {
		reply contract.Reply
		err   error
	}
	command.Actor = s.actor
	s.guest.agent.Send(command)
	replied := make(chan result, 1)
	go func() {
		reply, err := s.guest.agent.Next(s.actor, replyWithin)
		replied <- result{reply, err}
	}()
	select {
	case <-ctx.Done():
		return contract.Reply{}, ctx.Err()
	case r := <-replied:
		if r.reply.DeadlineMS != 0 {
			now := time.Now() // for its monotonic reading
			s.deadline = now.Add(time.UnixMilli(r.reply.DeadlineMS).Sub(now))
		}
		if err := errors.Join(r.err, refusalIn(r.reply)); err != nil {
			return r.reply, fmt.Errorf("in %s: %w", s.guest.Name, err)
		}
		return r.reply, nil
	}
}

// refusalIn returns what the Go client would have failed with.
func refusalIn(reply contract.Reply) error {
	if reply.Result == "" || reply.Result == "ok" || reply.Result == "granted" {
		return nil
	}
	problem := &wire.Problem{Code: wire.Code(reply.Result), Detail: reply.Detail}
	if reply.Incident != "" {
		problem.Deadlock = &wire.Incident{ID: reply.Incident, Victim: reply.Victim}
	}
	return &client.Error{Problem: problem}
}
