package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func site(text string) string { return fmt.Sprintf(`"site":%q`, text) }

func TestSites(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	story(t, nodes, "a deadlock tells both lines", func(t *testing.T, n1, n2, n3 node) {
		alice := n1.open(`"labels":{"program":"bank"}`).via(n3).holding("a", site(" pay.py:10 pay\r\nmain.py:3\r\n"))
		bob := n2.open(`"labels":{"host":"web-2"}`).holding("b", site("refund.py:20"))
		waits := alice.queue(key("b"), site("pay.py:11 pay\nmain.py:3"))
		equal(t, "the waiter's site", n2.lock("b").Waiters[0].Site, alice.info().WaitingSite)
		lost := bob.ask(key("a"), site("refund.py:21")).end().fails(409, wire.CodeDeadlock)
		bob.close()
		waits.end().ok()
		contains(t, lost.Detail, "is `web-2`, took its lock at `refund.py:20` and waits at `refund.py:21`",
			"is `bank`, took its lock at `pay.py:10` and waits at `pay.py:11 < main.py:3`")
		step := n3.deadlocks()[0].Cycle[0]
		equal(t, "the victim's step", fmt.Sprint(step.Site, "|", step.HeldSite, "|", step.Labels), "refund.py:21|pay.py:10 pay\nmain.py:3|map[host:web-2]")
	})
	story(t, nodes, "busy names the holder", func(t *testing.T, n1, n2, _ node) {
		n1.open(`"name":"backup"`, `"labels":{"team":"db"}`).holding("disk", site("backup.sh:4"))
		for _, wait := range []string{try, `"wait":"1ms"`} {
			testenv.Eventually(t, "busy has a holder", func() bool { // on a busy machine a peer may answer too late
				busy := read[wire.Problem](n2.post("/v1/acquire", `{"key":"disk",`+wait+`}`).busy())
				return len(busy.Holders) == 1 && busy.Holders[0].Name == "backup" && busy.Holders[0].Labels["team"] == "db" &&
					busy.Holders[0].Site == "backup.sh:4" && strings.Contains(busy.Detail, "backup.sh:4")
			})
		}
	})
	story(t, nodes, "a stream numbers its texts", func(t *testing.T, n1, _, _ node) {
		s, nonce := n1.stream(), uint64(100)
		at := func(text string, number uint32) wire.Call {
			nonce++
			call := s.opening(nonce, fmt.Sprint("stream/", nonce))
			call.Site, call.SiteNumber = text, number
			return call
		}
		refused, process, sameProcess := at("a.go:1", 1), at("", 0), at("", 0)
		refused.Wait, process.Process, process.ProcessNumber, sameProcess.ProcessNumber = -1, "bank\nweb-1\n7", 2, 2
		sameProcess.Open.Labels = map[string]string{"host": "pod-9"}
		answers := s.do(refused, process, sameProcess, at("", 1), at("b.go:2", 1), at("", 1), at("c.go:3", 0), at("", 2), at("d.go:4", wire.MaxTextNumber+1))
		equal(t, "the answers", codes(answers), "invalid ok ok ok ok ok ok invalid invalid")
		for nonce, want := range map[int]string{104: "a.go:1", 105: "b.go:2", 106: "b.go:2", 107: "c.go:3"} {
			equal(t, "a site", n1.lock(fmt.Sprint("stream/", nonce)).Holders[0].Site, want)
		}
		equal(t, "the runner", wire.Runner(n1.lock("stream/103").Holders[0].Labels), "bank on pod-9, pid 7")
	})

	// A hold keeps its site when its home dies, and when every node restarts.
	s := nodes[0].stream()
	call := s.opening(1, "lasting")
	call.Site, call.Process = "elect.go:5", "bank\nweb-1\n7"
	s.do(call)
	wantKept := func(n node) {
		testenv.Eventually(t, "the node serves", func() bool { return n.get("/v1/locks").status == 200 })
		holder := n.lock("lasting").Holders[0]
		equal(t, "the holder", wire.Runner(holder.Labels)+" at "+holder.Site, "bank on web-1, pid 7 at elect.go:5")
	}
	testenv.Check(t, nodes[0].daemon.Close())
	wantKept(nodes[1])
	testenv.Check(t, nodes[1].daemon.Close(), nodes[2].daemon.Close())
	for i := range nodes {
		nodes[i] = connect(t, daemontest.Restart(t, nodes[i].daemon))
	}
	wantKept(nodes[2])
}
