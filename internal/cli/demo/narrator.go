package demo

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// narrator tells a newcomer what is going on.
type narrator struct {
	mu        sync.Mutex
	out       io.Writer
	deadlocks int
}

func (n *narrator) welcome(urls []string) {
	fmt.Fprintf(n.out, `Three lockd nodes are running: %[2]s

  Dashboard: %[1]s

A small bank is at work on them. A payment locks a customer and then a shop. A
refund locks them the other way round, so the two can end up waiting for each
other for ever. So can its two web services, cards and loans, which call each
other over HTTP. lockd finds each such deadlock, and breaks it.

Try, in another terminal:

  curl '%[1]s/v1/deadlocks?limit=1'
  curl '%[1]s/v1/locks?contended=true'
  curl '%[1]s/v1/graph?format=mermaid'
  curl %[1]s/v1/acquire -d '{"key": "my-first-lock", "ttl": "10s"}'

Press Ctrl-C to stop, and to count the money.

`, urls[0], strings.Join(urls, ", "))
}

// deadlock describes an incident. took is the time from the request that closed
// the cycle to the victim's answer.
func (n *narrator) deadlock(incident *wire.Incident, took time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.deadlocks++
	var text strings.Builder
	cycle, title, recovery := incident.Cycle, "", "it puts the money back and tries again"
	if slices.ContainsFunc(cycle, func(step wire.Step) bool { return step.Via == wire.ViaCall }) {
		title, recovery = ", across two services", "its call is cancelled, and it tries again"
	}
	fmt.Fprintf(&text, "%s  Deadlock %d%s:\n", time.Now().Format(time.TimeOnly), n.deadlocks, title)
	for i, step := range cycle {
		lead, end := "", ","
		if i == len(cycle)-1 {
			lead, end = "and ", "."
		}
		what, verb := step.Key, "holds"
		if step.Via == wire.ViaCall {
			what, verb = step.What, "serves"
		}
		fmt.Fprintf(&text, "  %s%s on node %s waits for %s, which %s %s%s\n",
			lead, step.Name, step.Node, what, cycle[(i+1)%len(cycle)].Name, verb, end)
	}
	fmt.Fprintf(&text, "  Broken in %.1f ms. The victim is %s, the youngest holder: %s.\n\n", took.Seconds()*1000, cycle[0].Name, recovery)
	_, _ = io.WriteString(n.out, text.String())
}

func (n *narrator) summary(moves, audits, total int64) {
	fmt.Fprintf(n.out, "Deadlocks broken: %d. Transfers made: %d. Audits passed: %d.\n", n.deadlocks, moves, audits)
	fmt.Fprintf(n.out, "No money was lost: the accounts hold $%d, as they did at the start.\n", total)
}
