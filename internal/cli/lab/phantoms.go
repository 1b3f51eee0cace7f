package lab

import (
	"slices"
	"strconv"
	"time"

	"github.com/lockd/lockd/internal/sim/check"
)

// Observation is what one way of learning the global state took for deadlocks.
type Observation struct {
	Method   string `json:"method"`
	Rounds   int    `json:"rounds"`
	Real     int    `json:"real"`
	Phantoms int    `json:"phantoms"`
}

// observedNodes is the size of the observed system. A round of markers costs
// the square of it, so it does not follow the size of the other experiments.
const observedNodes = 4

// observe runs rounds of detection. Nothing here breaks a deadlock, so after a
// real one the system is started afresh.
func observe(s setting, m method, rounds int) Observation {
	o := Observation{Method: string(m)}
	s.jitter = true
	for i := 0; o.Rounds < rounds; i++ {
		system := newObservedSystem(s.run(i), m)
		for found := o.Real; o.Real == found && o.Rounds < rounds; {
			o.Rounds++
			cycle := findCycle(system.round(o.Rounds))
			if cycle != nil {
				phantom := system.truth().Cycle(cycle) != nil
				o.Phantoms += count(phantom)
				o.Real += count(!phantom)
			}
		}
	}
	return o
}

type observedSystem struct {
	*network
	members []*observed
	queues  [][]int // reported in this round
}

func newObservedSystem(s setting, m method) *observedSystem {
	system := &observedSystem{}
	system.network = newNetwork(s, observedNodes, func(p port) process {
		o := newObserved(p, m, func(queue []int) { system.queues = append(system.queues, queue) })
		system.members = append(system.members, o)
		return o
	})
	for _, o := range system.members {
		o.transact()
	}
	return system
}

// round returns every key's queue, as reported.
func (s *observedSystem) round(number int) [][]int {
	s.Run(s.Between(0, 5*hop))
	s.queues = nil
	s.members[0].begin(number)
	s.Until(time.Minute, func() bool { return len(s.queues) == len(s.members) })
	return s.queues
}

func (s *observedSystem) truth() (state check.State) {
	for _, o := range s.members {
		state = append(state, o.party())
	}
	return state
}

// findCycle follows the edges from each waiter to the holder of its key.
func findCycle(queues [][]int) []string {
	blocker := map[int]int{}
	for _, queue := range queues {
		for i := 1; i < len(queue); i++ {
			blocker[queue[i]] = queue[0]
		}
	}
	for start := range queues {
		var cycle []string
		for at, waits := start, true; waits && !slices.Contains(cycle, strconv.Itoa(at)); {
			cycle = append(cycle, strconv.Itoa(at))
			at, waits = blocker[at]
			if waits && at == start {
				return cycle
			}
		}
	}
	return nil
}
