package lab

import (
	"fmt"
	"math"
)

// The sizes of cluster that the lab takes.
const (
	MinNodes     = 2
	DefaultNodes = 5
	MaxNodes     = 16
)

// Results are the figures of every experiment.
type Results struct {
	Seed        uint64        `json:"seed"`
	Nodes       int           `json:"nodes"`
	MutexCosts  []MutexCost   `json:"mutex_costs"`
	MutexTrials []MutexTrial  `json:"mutex_trials"`
	Scaling     []Scaling     `json:"scaling"`
	Elections   []Election    `json:"elections"`
	Detection   []Detection   `json:"failure_detection"`
	Agreement   []Agreement   `json:"agreement"`
	GlobalState []Observation `json:"global_state"`
}

func newSetting(seed uint64, nodes int) (setting, error) {
	if nodes < MinNodes || nodes > MaxNodes {
		return setting{}, fmt.Errorf("the lab takes %d to %d nodes, not %d", MinNodes, MaxNodes, nodes)
	}
	return setting{seed: seed, nodes: nodes}, nil
}

// Run carries out every experiment. The same seed gives the same results.
func Run(seed uint64, nodes int) (*Results, error) {
	s, err := newSetting(seed, nodes)
	if err != nil {
		return nil, err
	}
	r := &Results{Seed: seed, Nodes: nodes}
	for _, m := range mutexes {
		r.MutexCosts = append(r.MutexCosts, measureCost(s, m.name, m.start))
		r.MutexTrials = append(r.MutexTrials, tryMutex(s, m.name, m.start, false), tryMutex(s, m.name, m.start, true))
	}
	for _, size := range []int{1, 3, 5, 7, 16, 32, 64} {
		r.Scaling = append(r.Scaling, measureScaling(setting{seed: seed, nodes: size}))
	}
	for _, c := range electionCases {
		r.Elections = append(r.Elections, c.run(s))
	}
	r.Detection = measureDetections(s)
	for _, army := range [][2]int{{4, 1}, {3, 1}, {7, 2}, {6, 2}} {
		r.Agreement = append(r.Agreement, measureAgreement(s, army[0], army[1]))
	}
	for _, m := range []method{polling, markersOnly, chandyLamport} {
		r.GlobalState = append(r.GlobalState, observe(s, m, 10_000))
	}
	return r, nil
}

// mean returns total over n, to one decimal.
func mean(total, n int) float64 { return math.Round(float64(10*total)/float64(n)) / 10 }

func count(happened bool) int {
	if happened {
		return 1
	}
	return 0
}
