package sim

import (
	"slices"

	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/sim/sched"
)

// end is one process's end of a link. Each end opens and closes in its own time.
type end struct {
	owner      *process
	far        *end
	out        sched.Channel
	up, closed bool
	stalled    bool // with neither end any the wiser
}

func (m *machine) hears(from *machine) bool { return m.deafTo>>from.index&1 == 0 }

func connected(a, b *process) bool {
	return a.running() && b.running() && a.hears(b.machine) && b.hears(a.machine)
}

// reachChanged lets the links and Raft find out, each in its own time, who can
// talk to whom.
func (c *Cluster) reachChanged() {
	for _, m := range c.machines {
		for i := 0; m.process != nil && i < len(c.machines); i++ {
			if e := m.process.ends[i]; e != nil {
				e.review()
			}
		}
	}
	c.redial()
	c.raft.review()
}

func (e *end) silent() bool {
	return !e.far.owner.running() || !e.owner.hears(e.far.owner.machine)
}

func (e *end) review() {
	c := e.owner.Cluster
	if e.stalled || !e.far.owner.hears(e.owner.machine) {
		e.out.Hold()
	} else {
		e.out.Resume(c.Scheduler)
	}
	if e.silent() {
		c.After(c.vary(c.setup.Silence), func() {
			if e.silent() {
				e.owner.post(e.close)
			}
		})
	}
}

func (c *Cluster) redial() {
	if c.dialing {
		return
	}
	c.dialing = true
	c.After(c.vary(2*c.setup.Hop), func() {
		c.dialing = false
		for i, m := range c.machines {
			for _, other := range c.machines[:i] {
				if a, b := m.process, other.process; connected(a, b) && a.ends[b.index] == nil && b.ends[a.index] == nil {
					c.connect(a, b)
				}
			}
		}
	})
}

func (c *Cluster) connect(a, b *process) {
	near := &end{owner: a, far: &end{owner: b}}
	near.far.far = near
	for _, e := range []*end{near, near.far} {
		e.owner.ends[e.far.owner.index] = e
		e.carry(func() {
			e.far.up = true
			e.far.owner.node.LinkUp(e.owner.id)
		})
	}
}

// carry makes arrive an input of the far end, behind all that was sent before.
func (e *end) carry(arrive func()) {
	p, far := e.owner, e.far
	input := func() {
		if !far.closed {
			arrive()
		}
	}
	e.out.Send(p.Scheduler, p.vary(p.setup.Hop*p.slowness), func() { far.owner.post(input) })
}

func (e *end) send(frame []byte) {
	frame = slices.Clone(frame)
	e.carry(func() {
		in := &e.far.owner.received
		if err := in.Add(frame); err != nil {
			panic(err)
		}
		e.far.receive(&in.Packets[len(in.Packets)-1])
	})
}

// receive stops before each marker, so that the watch can see the node as the
// snapshot will.
func (e *end) receive(packet *protocol.Packet) {
	p, from := e.owner, e.far.owner
	rest := *packet
	for i := range packet.Messages {
		m := &packet.Messages[i]
		if m.Kind == protocol.KindMarker {
			before := len(rest.Messages) - len(packet.Messages) + i
			p.node.Receive(from.id, &protocol.Packet{Clock: rest.Clock, Messages: rest.Messages[:before]})
			rest.Messages = rest.Messages[before:]
			p.watch.marked(p, m)
		}
		if m.Kind == protocol.KindPrefill && len(m.Record.Changes) > 0 {
			p.counts.Prefills++
		}
		for j := range m.Forwards {
			p.watch.touched(m.Forwards[j].Call.Session)
		}
		if tap := p.setup.Tap; tap != nil {
			tap(from.index, p.index, m)
		}
		if p.tracing() {
			p.tracef("%v <- %v: %s", p.machine, from.machine, p.describeMessage(m))
		}
	}
	p.node.Receive(from.id, &rest)
}

// close is an input of the end's owner.
func (e *end) close() {
	if e.closed || e.owner.oblivious {
		return
	}
	p, peer := e.owner, e.far.owner
	if p.tracing() {
		p.tracef("%v loses its link to %v", p.machine, peer.machine)
	}
	e.sever()
	if e.up {
		p.watch.linkDown(p, peer)
		p.node.LinkDown(peer.id)
	}
}

// sever loses some of what the end has sent, and lets the far end find out.
func (e *end) sever() {
	p, far := e.owner, e.far
	e.closed, p.ends[far.owner.index] = true, nil
	arriving, notice := e.out.InFlight(), 2*p.setup.Hop
	if p.setup.Jitter {
		arriving = p.IntN(arriving + 1)
	}
	if far.silent() && p.alive() || !far.owner.hears(p.machine) || p.setup.Jitter && p.Percent(10) {
		notice = p.setup.Silence
	}
	e.out.Break(arriving)
	p.After(p.vary(notice), func() { far.owner.post(far.close) })
	p.redial()
}

// links returns the ends that a process has open.
func (p *process) links() []*end {
	return slices.DeleteFunc(slices.Clone(p.ends[:len(p.machines)]), func(e *end) bool { return e == nil })
}

// Carry runs arrive once all that one node's inputs so far make it send another
// has got there. Without a link between them, it never does.
func (c *Cluster) Carry(from, to int, arrive func()) {
	p := c.machines[from].process
	send := func() {
		if p.alive() && p.ends[to] != nil {
			p.ends[to].carry(func() { c.After(0, arrive) })
		}
	}
	if p != nil {
		c.After(c.setup.ClientHop, func() { p.post(func() { c.After(0, send) }) })
	}
}
