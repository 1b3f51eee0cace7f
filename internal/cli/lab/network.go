package lab

import (
	"time"

	"github.com/lockd/lockd/internal/sim/sched"
)

// hop is the time that a message takes: exactly on a steady network, and
// typically on a jittery one.
const hop = time.Millisecond

// message is what the textbook algorithms send. Each uses the fields it needs.
type message struct {
	kind  string
	value int
	path  []int // the generals who passed an order on
}

// process is a state machine on the network.
type process interface {
	receive(from int, m message)
}

// network joins every two processes by FIFO channels.
type network struct {
	*sched.Scheduler
	delay     func() time.Duration
	processes []process
	channels  [][]sched.Channel // by sender and receiver
	crashed   []bool
	split     int // if not 0, processes below it cannot talk with the rest
	sent      int
	diagram   *diagram
}

// setting is what a run takes place in.
type setting struct {
	seed    uint64
	nodes   int
	jitter  bool
	diagram *diagram // nil unless the run is drawn
}

// run returns the setting of the i-th run of an experiment.
func (s setting) run(i int) setting {
	s.seed = s.seed<<20 + uint64(i)
	return s
}

// delay returns the source of a run's message delays.
func (s setting) delay(clock *sched.Scheduler) func() time.Duration {
	if s.jitter {
		return func() time.Duration { return clock.Skewed(hop) + time.Microsecond }
	}
	return func() time.Duration { return hop }
}

// newNetwork makes a network of n processes, numbered from 0.
func newNetwork(s setting, n int, start func(port) process) *network {
	clock := sched.New(s.seed)
	net := &network{Scheduler: clock, delay: s.delay(clock), crashed: make([]bool, n), diagram: s.diagram}
	s.diagram.participants(n)
	for range n {
		net.channels = append(net.channels, make([]sched.Channel, n))
	}
	for id := range n {
		net.processes = append(net.processes, start(port{id: id, n: n, net: net}))
	}
	return net
}

// carry runs arrive at one process, behind all that another has sent it.
func (net *network) carry(from, to int, arrive func()) {
	net.channels[from][to].Send(net.Scheduler, net.delay(), arrive)
}

func (net *network) crash(id int) {
	net.crashed[id] = true
	net.diagram.note(id, "crashes")
}

// port is all that a process knows of the world.
type port struct {
	id, n int
	net   *network
}

func (p port) next() int { return (p.id + 1) % p.n }

func (p port) send(to int, m message) {
	net := p.net
	net.sent++
	net.carry(p.id, to, func() {
		lost := net.crashed[to] || (p.id < net.split) != (to < net.split)
		net.diagram.message(p.id, to, m, lost)
		if !lost {
			net.processes[to].receive(p.id, m)
		}
	})
}

// sendRange sends to the processes from low up to but not including high, but
// not to the sender.
func (p port) sendRange(low, high int, m message) {
	for to := low; to < high; to++ {
		if to != p.id {
			p.send(to, m)
		}
	}
}

// after sets a timer, which a crash cancels.
func (p port) after(d time.Duration, fire func()) {
	p.net.After(d, func() {
		if !p.net.crashed[p.id] {
			fire()
		}
	})
}

// note marks an event in the diagram.
func (p port) note(text string) { p.net.diagram.note(p.id, text) }
