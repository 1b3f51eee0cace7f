package lab

import (
	"slices"
	"time"

	"github.com/lockd/lockd/internal/sim/check"
)

var mutexes = []struct {
	name  string
	start startMutex
}{
	{"central server", startCentral},
	{"token ring", startTokenRing},
	{"Ricart-Agrawala", startRicartAgrawala},
	{"lockd", startLockd},
}

// MutexCost is what an algorithm spends on a steady network.
type MutexCost struct {
	Algorithm string `json:"algorithm"`
	// Messages per entry: when the nodes take turns at random, when one node
	// enters again and again, and when all want to at once.
	InTurn    float64 `json:"in_turn"`
	SameNode  float64 `json:"same_node"`
	Contended float64 `json:"contended"`
	Idle      int     `json:"idle"`    // messages in a second with no request
	Handoff   float64 `json:"handoff"` // hops from an exit to the next entry, contended
}

// entries is how many entries a cost is the mean of.
const entries = 60

func measureCost(s setting, name string, start startMutex) MutexCost {
	cost := MutexCost{Algorithm: name, InTurn: costInTurn(s, start)}

	c := newSection(s, start)
	cost.SameNode = c.costOfVisits(func() int { return 0 })
	c.Run(time.Second)
	before := c.mutex.messages()
	c.Run(time.Second)
	cost.Idle = c.mutex.messages() - before

	c = newSection(s, start)
	c.onExit = func(node int) { c.ask(node) }
	for node := range s.nodes {
		c.ask(node)
	}
	reach := func(exits int) (messages int) {
		c.Until(time.Minute, func() bool { return c.exits == exits })
		return c.mutex.messages()
	}
	warm := 2 * s.nodes // so that the burst of first requests is left out
	before = reach(warm)
	cost.Contended = mean(reach(warm+entries)-before, entries)
	var gaps time.Duration
	for i := warm; i < warm+entries; i++ {
		gaps += c.holds[i].From - c.holds[i-1].To
	}
	cost.Handoff = mean(int(gaps), entries*int(hop))
	return cost
}

func costInTurn(s setting, start startMutex) float64 {
	c, node := newSection(s, start), 0
	return c.costOfVisits(func() int {
		node = (node + 1 + c.IntN(max(s.nodes-1, 1))) % s.nodes
		return node
	})
}

// costOfVisits returns the messages per entry of one visit after another, but
// for the first.
func (c *section) costOfVisits(next func() int) float64 {
	c.visit(next())
	before := c.mutex.messages()
	for range entries {
		c.visit(next())
	}
	return mean(c.mutex.messages()-before, entries)
}

// MutexTrial counts the runs, on a jittery network, in which a checker found a
// violation.
type MutexTrial struct {
	Algorithm  string `json:"algorithm"`
	Crash      bool   `json:"crash"` // of one process, chosen at random
	Runs       int    `json:"runs"`
	Unsafe     int    `json:"unsafe"`
	Stalled    int    `json:"stalled"`
	OutOfOrder int    `json:"out_of_order"`
}

func tryMutex(s setting, name string, start startMutex, crash bool) MutexTrial {
	trial := MutexTrial{Algorithm: name, Crash: crash, Runs: 100}
	s.jitter = true
	for i := range trial.Runs {
		c := gossipAndAsk(s.run(i), start, crash)
		trial.Unsafe += count(check.Exclusion(c.holds) != nil)
		trial.Stalled += count(check.Drained(c.requests) != nil)
		trial.OutOfOrder += count(slices.ContainsFunc(c.causes, outOfOrder))
	}
	return trial
}

// gossipAndAsk has users ask, and then tell another user, who asks too. The
// first request happened before the second, so causal order puts it first.
func gossipAndAsk(s setting, start startMutex, crash bool) *section {
	const pairs, span = 6, 100 * hop
	c := newSection(s, start)
	if crash {
		c.After(c.Between(0, span/2), func() { c.crash(c.IntN(c.mutex.size())) })
	}
	for range pairs {
		c.After(c.Between(0, span), func() {
			first := c.IntN(s.nodes)
			second := (first + 1 + c.IntN(s.nodes-1)) % s.nodes
			if r := c.ask(first); r != nil {
				c.mutex.carry(first, second, func() {
					if follower := c.ask(second); follower != nil {
						c.causes = append(c.causes, [2]*check.Request{r, follower})
					}
				})
			}
		})
	}
	c.Run(2 * span)
	c.Until(patience, func() bool { return check.Drained(c.requests) == nil })
	return c
}

// outOfOrder judges two requests of which the first happened before the second.
func outOfOrder(pair [2]*check.Request) bool {
	cause := *pair[0]
	cause.Placed = cause.Asked
	return check.Order([]*check.Request{&cause, pair[1]}) != nil
}
