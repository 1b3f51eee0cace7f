package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
	"github.com/lockd/lockd/waitgraph"
)

// oneNode starts a node that commands find through LOCKD_ADDR.
func oneNode(t *testing.T) *client.Client {
	url := daemontest.Start(t, 1)[0].URL()
	t.Setenv("LOCKD_ADDR", url)
	return clientOf(t, url)
}

func decodeOutput[T any](t *testing.T, args ...string) (value T) {
	t.Helper()
	testenv.Check(t, json.Unmarshal([]byte(invoke(t, 0, args...)), &value))
	return value
}

// causeDeadlock makes bob lose a deadlock to alice.
func causeDeadlock(t *testing.T, c *client.Client) {
	t.Helper()
	alice, bob := holding(t, c, "alice", "a"), holding(t, c, "bob", "b")
	granted := make(chan error)
	go func() {
		_, err := alice.Lock(t.Context(), "b")
		granted <- errors.Join(err, alice.Close(t.Context()))
	}()
	if _, err := bob.Lock(t.Context(), "a"); !errors.Is(err, client.ErrDeadlock) {
		t.Fatalf("bob got %v", err)
	}
	testenv.Check(t, errors.Join(bob.Close(t.Context()), <-granted))
}

func TestListingsShowAQueue(t *testing.T) {
	c := oneNode(t)
	wantMatch(t, invoke(t, 0, "locks"), `^No locks`)
	wantMatch(t, invoke(t, 0, "locks", "--json"), `"locks": \[\]`)
	wantMatch(t, invoke(t, 0, "graph"), `^Nobody waits`)

	const key = "a+b/c d&\x1b[2J"
	alice, bob := holding(t, c, "alice", key), holding(t, c, "bob", "other")
	waited := make(chan error)
	go func() {
		_, err := bob.RLock(t.Context(), key)
		waited <- err
	}()
	testenv.Eventually(t, "bob waits", func() bool { return strings.Contains(invoke(t, 0, "locks"), "waiting") })

	const shown = `a\+b/c d&\\x1b\[2J`
	queue := `^KEY.*\n` + shown + ` +held +exclusive +` + alice.ID() + ` +alice +\d+ .*\n` + shown + ` +waiting +shared +` + bob.ID() + `.*\n$`
	for _, selector := range []string{key, "--contended", "--prefix=a+"} {
		wantMatch(t, invoke(t, 0, "locks", selector), queue)
	}
	for _, selector := range []string{"--state=Waiting", "--name=bob", "--label=who=bob", "--search=BO"} {
		wantMatch(t, invoke(t, 0, "sessions", selector), `^SESSION.*\n`+bob.ID()+` +bob +n1 +waiting .*`+shown+` +lockd\.test on .*, pid \d+\n$`)
	}
	wantMatch(t, invoke(t, 0, "sessions", " "+strings.ToUpper(bob.ID())), `(?s)Label: +who=bob.*other +held.*waiting +shared`)
	wantMatch(t, invoke(t, 0, "graph"), `(?s)bob +`+shown+` +shared .* alice +holds it.*no deadlock`)
	wantMatch(t, invoke(t, 0, "graph", "--format", "DOT"), `^digraph`)
	wantMatch(t, invoke(t, 0, "snapshot", "--json=false"), `\nn1 +\d+ +2 +2 +1 `)
	wantMatch(t, invoke(t, 0, "status"), `(?s)Detector: +n1.*\nn1 +\w+ +active +yes +http\S+ +2 +2 +1 `)
	saved := tempFile(t, invoke(t, 0, "snapshot"))
	if edges := decodeOutput[waitgraph.Graph](t, "graph", "--json", "--from", saved).Edges; len(edges) != 1 || edges[0].Key != key {
		t.Errorf("the saved snapshot has the edges %+v", edges)
	}

	wantMatch(t, invoke(t, 0, "abort", alice.ID(), "--reason", "stuck"), `keeps`)
	wantMatch(t, invoke(t, 0, "sessions", alice.ID()), `(?s)State: +aborted\nReason: .*stuck.*Holds: +1`)
	invoke(t, 0, "abort", alice.ID(), "--force")
	testenv.Check(t, <-waited)
}

func TestAbortSaysThatALingeringKeyIsFree(t *testing.T) {
	job, err := oneNode(t).NewSession(t.Context(), client.WithAtLeast(time.Hour))
	testenv.Check(t, err)
	_, err = job.Lock(t.Context(), "nightly")
	testenv.Check(t, err)
	testenv.Check(t, job.Close(t.Context()))

	lingering := decodeOutput[wire.LockPage](t, "locks", "nightly", "--json").Locks[0].Holders[0].Session
	wantMatch(t, invoke(t, 0, "abort", lingering), `Its locks are free`)
	wantMatch(t, invoke(t, 0, "locks", "--json"), `"locks": \[\]`)
}

func TestListingsShowFamiliesAndWhatIsStuck(t *testing.T) {
	c := oneNode(t)
	wantMatch(t, invoke(t, 0, "stuck"), `^lockd sees nothing`)
	wantMatch(t, invoke(t, 0, "stuck", "--json"), `"stuck": \[\]`)
	lock := func(ctx context.Context, s *client.Session) error {
		_, err := s.Lock(ctx, "report")
		return err
	}
	worker := make(chan error, 1)
	err := c.Do(t.Context(), func(ctx context.Context, batch *client.Session) error {
		testenv.Check(t, lock(ctx, batch))
		testenv.Check(t, c.Do(ctx, func(ctx context.Context, s *client.Session) error {
			testenv.Check(t, lock(ctx, s))
			wantMatch(t, invoke(t, 0, "sessions"), ` batch .*\(its child\) .*\n\S+ +\\_ helper `)
			wantMatch(t, invoke(t, 0, "locks"), `held .* batch .*\nreport +borrowed .* helper `)
			parent := decodeOutput[wire.SessionPage](t, "sessions", "--json", "--name=batch").Sessions[0].ID
			wantMatch(t, invoke(t, 0, "sessions", "--parent", parent), `^SESSION.*\n\S+ +helper .*\n$`)
			wantMatch(t, invoke(t, 0, "sessions", parent), `Children: +1`)
			return nil
		}, client.WithName("helper")))

		go func() { worker <- c.Do(ctx, lock, client.WithName("worker")) }()
		testenv.Eventually(t, "a deadlock is suspected", func() bool { return strings.Contains(invoke(t, 0, "stuck"), "\nsuspected") })
		const story = `(?s)batch .*\(perhaps work that it started\).*Cure: .*client.Await`
		wantMatch(t, invoke(t, 0, "stuck"), story)
		wantMatch(t, invoke(t, 0, "graph"), story+`[^\n]*\n$`)
		return client.Await(ctx, func() error { return <-worker })
	}, client.WithName("batch"))
	if !errors.Is(err, client.ErrDeadlock) {
		t.Fatalf("the batch ended with %v, want a deadlock", err)
	}
	incident := decodeOutput[wire.IncidentPage](t, "deadlocks", "--json").Deadlocks[0]
	wantMatch(t, invoke(t, 0, "deadlocks", incident.ID), `(?s)^Final deadlock.*\(work that it started\).*a retry would`)
	invoke(t, exitUsage, "sessions", "--parent", "")
}

func TestListingsFollowTheirPages(t *testing.T) {
	keys := make([]string, 2*pageSize+1)
	for i := range keys {
		keys[i] = fmt.Sprintf("k%04d", i)
	}
	holding(t, oneNode(t), "hoarder", keys...)
	for limit, want := range map[int]int{0: len(keys), pageSize + 1: pageSize + 1} {
		page := decodeOutput[wire.LockPage](t, "locks", "--json", "--limit", fmt.Sprint(limit))
		if len(page.Locks) != want || page.Locks[want-1].Key != keys[want-1] || (page.Next == "") != (limit == 0) {
			t.Errorf("--limit %d gave %d locks, and the cursor %q", limit, len(page.Locks), page.Next)
		}
	}
	wantMatch(t, invoke(t, 0, "locks", "--limit", "1"), `There are more locks`)
}

func TestDeadlocksAreListedAndExplained(t *testing.T) {
	c := oneNode(t)
	causeDeadlock(t, c)
	causeDeadlock(t, c)
	incidents := decodeOutput[wire.IncidentPage](t, "deadlocks", "--json").Deadlocks
	if len(incidents) != 2 {
		t.Fatalf("got %d incidents", len(incidents))
	}
	newest := incidents[0]
	wantMatch(t, invoke(t, 0, "deadlocks", "--pattern", newest.Pattern), `^ID.*\n`+newest.ID+` .*`+newest.Victim+` +bob +2 `)
	wantMatch(t, invoke(t, 0, "deadlocks", newest.ID), `(?s)bob +n1 +a +exclusive +\S+ +alice\n.*Victim: +`+newest.Victim+`.*Cure: +\w`)
	wantMatch(t, invoke(t, 0, "deadlocks", "--patterns"), newest.Pattern+` +2 `)
	wantMatch(t, invoke(t, exitFailure, "deadlocks", "999"), `not_found`)
}

func TestFollowOutlivesItsNodeWhichIsThenRemoved(t *testing.T) {
	nodes := daemontest.Start(t, 3)
	t.Setenv("LOCKD_ADDR", nodes[0].URL()+","+nodes[1].URL())
	c := clientOf(t, nodes[1].URL())
	causeDeadlock(t, c) // before it follows, so not shown

	ctx, interrupt := context.WithCancel(t.Context())
	var out, notes transcript
	status := make(chan int, 1)
	go func() { status <- run(ctx, []string{"deadlocks", "-f", "--json"}, streams{http.NoBody, &out, &notes}) }()
	notes.await(t, "following")
	causeDeadlock(t, c)
	out.await(t, `^{"id":"2".*\n$`)
	testenv.Check(t, nodes[0].Close())
	causeDeadlock(t, c)
	out.await(t, `^{"id":"2".*\n{"id":"3".*\n$`)
	if interrupt(); <-status != 0 {
		t.Errorf("an interrupt failed the command: %s", &notes)
	}

	wantMatch(t, invoke(t, 0, "status"), `\nn1 +\w+ +unreachable`)
	wantMatch(t, invoke(t, exitFailure, "cluster", "remove", "n9"), `n9`)
	invoke(t, 0, "cluster", "remove", "n1")
	testenv.Eventually(t, "n1 is forgotten", func() bool {
		cluster, err := c.Cluster(t.Context())
		return err == nil && cluster.Active && len(cluster.Nodes) == 2
	})
	invoke(t, 0, "cluster", "end-grace")

	testenv.Check(t, nodes[2].Close())
	testenv.Eventually(t, "status fails", func() bool {
		return run(t.Context(), []string{"status"}, streams{http.NoBody, &out, &notes}) == exitUnreachable
	})
	wantMatch(t, notes.String(), `no view is active`)
}

func TestASavedDeadlockIsExplainedWithNoCluster(t *testing.T) {
	cut := waitgraph.Cut{ID: "1.1", Reports: []waitgraph.Report{{Node: 1, Name: "n1"}}}
	node := &cut.Reports[0]
	for i, name := range []string{"alice", "bob"} {
		n := uint64(i + 1)
		party := waitgraph.Party{Session: wire.SessionID{Origin: 1, Nonce: n}, Name: name, StartedAt: wire.Instant(n)}
		node.Holdings = append(node.Holdings, waitgraph.Holding{Party: party, Hold: wire.Hold{Key: "ab"[i : i+1], Mode: wire.Exclusive}})
		node.Waits = append(node.Waits, waitgraph.Wait{
			Party: party, ID: n, Request: n, Ticket: wire.Ticket{Time: int64(n), Node: 1}, Claims: []wire.Claim{client.Exclusive("ba"[i : i+1])},
		})
	}
	encoded, err := json.Marshal(cut)
	testenv.Check(t, err)
	saved := tempFile(t, "\ufeff"+string(encoded)+"\r\n")
	wantMatch(t, invoke(t, 0, "graph", "--from", saved), `(?s)\nDeadlock at .*Victim: +1-0+2\n`)
	wantMatch(t, invoke(t, 0, "graph", "--from", saved, "--format", "mermaid"), `(?s)^flowchart.*\nlockd: deadlock: .*bob`)
	for _, other := range []string{"", "NODE CLOCK", "{}", `{"view": 1, "nodes": [{"name": "n1"}]}`, string(encoded[:40])} {
		wantMatch(t, invoke(t, exitUsage, "graph", "--from", tempFile(t, other)), `not a snapshot`)
	}
}
