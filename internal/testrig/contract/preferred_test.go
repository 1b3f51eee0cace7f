//go:build unix

package contract

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// The Go client looks for that node in the background, and has tests of its own for it.
func TestClientsOfOneConnectionMeetAtThePreferredNode(t *testing.T) {
	cluster := startCluster(t)
	urls := cluster.URLs()
	for _, c := range Clients[1:] {
		t.Run(c.Name, func(t *testing.T) {
			r, agent, clients := ring{t, cluster, c.Name}, StartAgent(t, c.Command(t)), 0
			homeWith := func(addrs ...string) string {
				clients++
				m := member{r, agent, fmt.Sprint("client-", clients)}
				m.send(Command{Op: "start", Client: m.name})
				m.ask(Command{Op: "connect", Addrs: addrs}, "ok")
				m.ask(Command{Op: "do"}, "running")
				origin, _, _ := strings.Cut(m.ask(Command{Op: "id"}, "ok").Value, "-")
				m.ask(Command{Op: "return"}, "ok")
				m.ask(Command{Op: "disconnect"}, "ok")
				return origin
			}
			// Three origins are one digit each, and the oldest is the least.
			preferred := min(homeWith(urls[0]), homeWith(urls[1]), homeWith(urls[2]))
			for first := range urls {
				addrs := slices.Concat(urls[first:], urls[:first], []string{new(network).reach(t, nowhere)})
				testenv.Eventually(t, "that node answers in time", func() bool { return homeWith(addrs...) == preferred })
			}
		})
	}
}
