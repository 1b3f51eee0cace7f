package clientsuite

import (
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

func TestListingsSelectAndPage(t *testing.T) {
	ctx, c, prefix := t.Context(), cluster.Client, newKey()+" &+%é/"
	s := sessionOn(t, 1, client.WithName(prefix), client.WithLabels(map[string]string{"team": "a&b"}))
	must(s.LockAll(ctx, prefix+"1", prefix+"2"))(t)

	first := must(c.Locks(ctx, wire.LockQuery{Prefix: prefix, Limit: 1}))(t)
	second := must(c.Locks(ctx, wire.LockQuery{Prefix: prefix, After: first.Next}))(t)
	if len(first.Locks) != 1 || len(second.Locks) != 1 || second.Locks[0].Key != prefix+"2" {
		t.Errorf("the pages are %+v and %+v", first, second)
	}
	if page := must(c.Locks(ctx, wire.LockQuery{Prefix: prefix, Contended: true}))(t); len(page.Locks) != 0 {
		t.Errorf("contended: %+v", page)
	}
	page := must(c.Sessions(ctx, wire.SessionQuery{Name: prefix, Labels: []string{"team=a&b"}, State: wire.Active}))(t)
	if len(page.Sessions) != 1 || page.Sessions[0].ID != s.ID() {
		t.Errorf("sessions: %+v", page)
	}
}

func TestClusterWideReads(t *testing.T) {
	ctx, c := t.Context(), cluster.Client
	if nodes, stats := must(c.Cluster(ctx))(t).Nodes, must(c.Stats(ctx))(t); len(nodes) != 3 || len(stats) != 3 {
		t.Errorf("%d nodes, and the figures of %d", len(nodes), len(stats))
	}
	if dot := must(c.Graph(ctx, "dot"))(t); !strings.Contains(string(dot), "digraph") {
		t.Errorf("the graph is %s", dot)
	}
	if cut := must(c.Snapshot(ctx))(t); !json.Valid(cut) {
		t.Errorf("the snapshot is %s", cut)
	}
	wantCode(t, c.RemoveNode(ctx, "no such node"), wire.CodeNotFound)
}

func TestCandidatesLeadInTurnAndAreObserved(t *testing.T) {
	ctx, key := t.Context(), newKey()
	next, stop := iter.Pull2(cluster.Client.Observe(ctx, key))
	defer stop()
	see := func(want client.Leader) {
		t.Helper()
		if got, err, _ := next(); got != want || err != nil {
			t.Fatalf("saw %+v, %v; want %+v", got, err, want)
		}
	}
	see(client.Leader{})
	first := must(connect(t, cluster.URLs[1]).Campaign(ctx, key, "first"))(t)
	see(first.Leader)

	var second *client.Term
	rival := connect(t, cluster.URLs[2])
	elected := later(func() (err error) {
		second, err = rival.Campaign(ctx, key, "second")
		return err
	})
	awaitState(t, key, "exclusive | exclusive")
	check(t, first.Resign(ctx))
	check(t, <-elected)
	if see(second.Leader); second.Name != "second" || second.Fence <= first.Fence || first.Context().Err() == nil {
		t.Fatalf("%+v followed %+v", second.Leader, first.Leader)
	}
}

func TestAReportIsNeverSentTwice(t *testing.T) {
	var reports atomic.Int32
	drops := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		reports.Add(1)
		panic(http.ErrAbortHandler)
	}))
	defer drops.Close()
	c, source := connect(t, drops.URL, drops.URL+"/"), newKey()
	if _, err := c.Report(t.Context(), source, wire.SourceReport{}); !errors.Is(err, client.ErrUnavailable) || reports.Load() != 1 {
		t.Fatalf("got %v after %d reports", err, reports.Load())
	}
	// One that never left goes to the next node.
	drops.Close()
	must(connect(t, drops.URL, cluster.URLs[0]).Report(t.Context(), source, wire.SourceReport{}))(t)
}
