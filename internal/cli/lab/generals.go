package lab

import (
	"fmt"
	"slices"
	"time"
)

// Agreement is how OM(Traitors) fares against traitors who lie at random.
type Agreement struct {
	Generals int `json:"generals"`
	Traitors int `json:"traitors"`
	Messages int `json:"messages"` // in one run
	Runs     int `json:"runs"`
	// Failures are the runs in which loyal lieutenants differ, or disobey a
	// loyal commander.
	Failures       int    `json:"failures"`
	Counterexample string `json:"counterexample,omitempty"` // the first failure

	firstFailure setting
}

func measureAgreement(s setting, generals, traitors int) Agreement {
	a := Agreement{Generals: generals, Traitors: traitors, Runs: 200}
	for i := range a.Runs {
		messages, failure := runAgreement(s.run(i), generals, traitors)
		a.Messages = messages
		if failure == "" {
			continue
		}
		a.Failures++
		if a.Failures == 1 {
			a.Counterexample, a.firstFailure = failure, s.run(i)
		}
	}
	return a
}

// runAgreement runs the algorithm once, and says how it failed if it did.
func runAgreement(s setting, n, m int) (messages int, failure string) {
	generals := make([]*general, n)
	net := newNetwork(s, n, func(p port) process {
		generals[p.id] = &general{port: p, m: m}
		return generals[p.id]
	})
	traitors := net.Perm(n)[:m]
	slices.Sort(traitors)
	for _, id := range traitors {
		generals[id].traitor = true
		generals[id].note("is a traitor")
	}
	order := []string{attack, retreat}[net.IntN(2)]
	generals[0].command(order, nil)
	net.Run(time.Second)

	var first *general // the first loyal general, whom the others must follow
	for _, g := range generals {
		if g.traitor {
			continue
		}
		decision := order
		if g.id != 0 {
			decision = g.decide([]int{0})
		}
		g.note("will " + decision)
		if first == nil {
			first, order = g, decision
		} else if decision != order && failure == "" {
			failure = fmt.Sprintf("%s lying, p%d will %s and p%d will %s", names(traitors), first.id, order, g.id, decision)
		}
	}
	return net.sent, failure
}
