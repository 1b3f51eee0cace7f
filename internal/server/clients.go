package server

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
)

// waitersConn carries the calls and queries for which a goroutine is waiting.
const waitersConn = 1

// clients are all who are owed answers. The driver's lock guards them.
type clients struct {
	lastID  uint64 // of waiters and of conns
	waiters map[uint64]chan<- core.Answer
	joined  bool // a waiter has, since the last flush
	conns   map[uint64]*Conn
	due     []*Conn // that have answers in this flush
}

func newClients() clients {
	return clients{lastID: waitersConn, waiters: map[uint64]chan<- core.Answer{}, conns: map[uint64]*Conn{}}
}

// await returns an id whose answer will be sent to a channel that has room for it.
func (all *clients) await(answers chan<- core.Answer) uint64 {
	all.lastID++
	all.waiters[all.lastID], all.joined = answers, true
	return all.lastID
}

// distribute hands waiters their answers, and gathers those of each conn.
func (all *clients) distribute(answers []core.Answer) {
	var c *Conn
	for i := range answers {
		a := &answers[i]
		if a.Problem != nil {
			a.Problem = withAdvice(a.Problem)
		}
		if a.Conn == waitersConn {
			all.wake(a)
			continue
		}
		if c == nil || c.id != a.Conn {
			c = all.conns[a.Conn]
		}
		if c == nil {
			continue
		}
		if len(c.answers) == 0 {
			all.due = append(all.due, c)
		}
		c.answers = append(c.answers, a.Answer)
	}
}

func (all *clients) wake(a *core.Answer) {
	if waiter := all.waiters[a.ID]; waiter != nil {
		delete(all.waiters, a.ID)
		waiter <- *a
	}
}

// deliver queues what distribute has gathered, and appends the clients that got some.
func (all *clients) deliver(state State, sendTo []Client) []Client {
	for _, c := range all.due {
		c.client.Queue(state, c.answers)
		clear(c.answers)
		c.answers, sendTo = c.answers[:0], append(sendTo, c.client)
	}
	clear(all.due)
	all.due, all.joined = all.due[:0], false
	return sendTo
}

// withAdvice adds, to the problem of a limit of the lock manager's, the setting that
// raises it.
func withAdvice(p *wire.Problem) *wire.Problem {
	if p.Code != wire.CodeLimit || !slices.Contains([]string{"sessions", "holds", "waiters", "memory"}, p.Field) {
		return p
	}
	return wire.Problemf(p.Code, "%s, or raise --max-%s", p.Detail, p.Field)
}
