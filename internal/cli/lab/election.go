package lab

import (
	"slices"
	"time"
)

const nobody = -1

// ballot is whom a process takes for the leader.
type ballot struct{ leader int }

func (b *ballot) choice() int { return b.leader }

// voter is a process that can call an election.
type voter interface {
	begin()
	choice() int
}

// Election is how one election went.
type Election struct {
	Algorithm string `json:"algorithm"`
	Case      string `json:"case"`
	Messages  int    `json:"messages"`
	Leaders   []int  `json:"leaders"` // all that some live process believes in
}

// electionCase is one election to measure. Its prepare crashes or splits the
// network, and returns who calls the election.
type electionCase struct {
	algorithm, name string
	start           func(port) process
	prepare         func(net *network, n int) (callers []int)
}

var (
	ringFromLowest = electionCase{"ring", "the lowest calls it", newRingVoter, func(*network, int) []int { return []int{0} }}
	bullyInTwo     = electionCase{"bully", "the network splits in two", newBully, func(net *network, n int) []int {
		net.split = n / 2
		return []int{0, n / 2}
	}}
	electionCases = []electionCase{
		{"ring", "the highest calls it", newRingVoter, func(_ *network, n int) []int { return []int{n - 1} }},
		ringFromLowest,
		{"ring", "the highest has crashed", newRingVoter, highestCrashed},
		{"bully", "the highest has crashed, the next calls it", newBully, func(net *network, n int) []int {
			net.crash(n - 1)
			return []int{n - 2}
		}},
		{"bully", "the highest has crashed, the lowest calls it", newBully, highestCrashed},
		bullyInTwo,
	}
)

func highestCrashed(net *network, n int) []int {
	net.crash(n - 1)
	return []int{0}
}

func (c electionCase) run(s setting) Election {
	net := newNetwork(s, s.nodes, c.start)
	for _, caller := range c.prepare(net, s.nodes) {
		net.processes[caller].(voter).begin()
	}
	net.Run(time.Second)
	e := Election{Algorithm: c.algorithm, Case: c.name, Messages: net.sent, Leaders: []int{}}
	for id, p := range net.processes {
		if leader := p.(voter).choice(); !net.crashed[id] && leader != nobody && !slices.Contains(e.Leaders, leader) {
			e.Leaders = append(e.Leaders, leader)
		}
	}
	return e
}
