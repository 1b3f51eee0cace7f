package lab

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// traces are the runs that can be drawn.
var traces = map[string]func(setting){
	"central":         traceMutex(startCentral),
	"token-ring":      traceMutex(startTokenRing),
	"ricart-agrawala": traceMutex(startRicartAgrawala),
	"lockd":           traceMutex(startLockd),
	"ring-election":   func(s setting) { ringFromLowest.run(s) },
	"bully":           func(s setting) { bullyInTwo.run(s) },
	"heartbeat":       func(s setting) { watchOneCrash(s, 50*time.Millisecond, 150*time.Millisecond, 12) },
	"generals":        traceCounterexample,
	"polling":         traceObservation(polling),
	"chandy-lamport":  traceObservation(chandyLamport),
}

// Traces lists what Trace can draw.
func Traces() []string { return slices.Sorted(maps.Keys(traces)) }

// Trace draws one run of an algorithm as a Mermaid sequence diagram.
func Trace(algorithm string, seed uint64, nodes int) (string, error) {
	s, err := newSetting(seed, nodes)
	if err != nil {
		return "", err
	}
	run := traces[strings.Join(strings.Fields(strings.ToLower(algorithm)), "-")]
	if run == nil {
		return "", fmt.Errorf("the lab has no algorithm %.40q: use one of %s", algorithm, strings.Join(Traces(), ", "))
	}
	s.diagram = &diagram{}
	run(s)
	return s.diagram.String(), nil
}

// traceMutex has two users ask at once.
func traceMutex(start startMutex) func(setting) {
	return func(s setting) {
		s.jitter = true
		c := newSection(s, start)
		for _, node := range c.Perm(s.nodes)[:2] {
			c.ask(node)
		}
		c.Until(patience, func() bool { return c.exits == 2 })
	}
}

func traceCounterexample(s setting) {
	failure := measureAgreement(setting{seed: s.seed}, 3, 1).firstFailure
	failure.diagram = s.diagram
	runAgreement(failure, 3, 1)
}

func traceObservation(m method) func(setting) {
	return func(s setting) { observe(s, m, 1) }
}
