package server

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func startAlone(t *testing.T, dir string) *Node {
	t.Helper()
	n, err := Start(Config{DataDir: dir, Cluster: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	testenv.Eventually(t, "the node is ready", func() bool { return n.Ready() == nil })
	return n
}

// opening returns a call that opens a session with a name, and takes a key.
func opening(name, key string) *wire.Call {
	return &wire.Call{
		Op: wire.OpAcquire, Open: &wire.SessionSpec{Name: name, TTL: wire.DefaultTTL},
		Locks: []wire.Claim{{Key: key, Mode: wire.Exclusive}}, Wait: wire.MaxWait,
	}
}

// populate opens sessions that hold a key each. One in 1,000 is named "rare".
func populate(t *testing.T, n *Node, sessions int) {
	t.Helper()
	conn := n.Connect(deaf{})
	for i := range uint64(sessions) {
		name := "common"
		if i%1000 == 0 {
			name = "rare"
		}
		call := opening(name, fmt.Sprint(i))
		call.ID, call.Session, call.Open.TTL = i, wire.SessionID{Origin: conn.State().Origin, Nonce: i}, wire.MaxTTL
		conn.Submit([]wire.Call{*call})
	}
	conn.Flush()
	testenv.Eventually(t, "each holds its key", func() bool { return n.LocalStats().Holds == sessions })
}

func TestASearchThatTakesManyStepsFindsEachSessionOnce(t *testing.T) {
	n := startAlone(t, t.TempDir())
	populate(t, n, 15_000)
	query := wire.SessionQuery{Search: "RARE", Limit: 10}
	found := map[string]bool{}
	for _, want := range []int{10, 5} {
		page, err := n.Sessions(t.Context(), query)
		if err != nil || len(page.Sessions) != want {
			t.Fatalf("got %d sessions (%v), want %d", len(page.Sessions), err, want)
		}
		for _, s := range page.Sessions {
			found[s.ID] = true
		}
		query.Cursor = page.Next
	}
	if len(found) != 15 || query.Cursor != "" {
		t.Errorf("found %d different sessions, and then the cursor %q", len(found), query.Cursor)
	}
}

// deaf is a client that ignores its answers, and always has more calls.
type deaf struct{}

func (deaf) Queue(State, []wire.Answer) {}
func (deaf) Send()                      {}

// stuck is a client and a log whose every write blocks until it is closed.
type stuck struct {
	deaf
	writing, closed chan struct{}
}

func (s stuck) Send() {
	select {
	case s.writing <- struct{}{}:
	default:
	}
	<-s.closed
}

func (s stuck) Write(p []byte) (int, error) {
	s.Send()
	return len(p), nil
}

func TestAWriteThatBlocksHoldsUpNoStep(t *testing.T) {
	n := startAlone(t, t.TempDir())
	blocked := stuck{writing: make(chan struct{}, 1), closed: make(chan struct{})}
	defer close(blocked.closed)
	conn := n.Connect(blocked)
	go func() {
		conn.Submit([]wire.Call{{ID: 1, Op: wire.OpRenew}})
		conn.Flush()
	}()
	<-blocked.writing
	if answer := n.Do(t.Context(), &wire.Call{Op: wire.OpRenew}); answer.Problem.Code != wire.CodeSessionGone {
		t.Errorf("got %v", answer.Problem)
	}
}

func TestAPauseOfTheWholeProcessIsNotTakenForStuckSteps(t *testing.T) {
	d := &driver{epoch: time.Now()}
	d.lastStep.Store(int64(d.now().Add(wire.Duration(-time.Hour))))
	if d.stuck() {
		t.Error("the steps were given no time to go on")
	}
	testenv.Eventually(t, "steps that do not go on are stuck", d.stuck)
}

func TestALogThatBlocksHoldsUpNoStep(t *testing.T) {
	blocked := stuck{writing: make(chan struct{}, 1), closed: make(chan struct{})}
	w := &world{lines: make(chan logLine, maxQueuedLines)}
	go w.writeLog(slog.New(slog.NewTextHandler(blocked, nil)))
	w.Log(slog.LevelError, "the first")
	<-blocked.writing
	for range 2 * maxQueuedLines {
		w.Log(slog.LevelError, "another")
	}
	if len(w.lines) != maxQueuedLines {
		t.Errorf("%d lines are queued", len(w.lines))
	}
	close(w.lines)
	close(blocked.closed)
}

func TestClosingAStreamEndsTheWaitThatFollowedAnAnsweredCall(t *testing.T) {
	n := startAlone(t, t.TempDir())
	conn := n.Connect(deaf{})
	for id := range uint64(2) {
		call := opening("", "key")
		call.ID, call.Session = id, wire.SessionID{Origin: conn.State().Origin, Nonce: id}
		conn.Submit([]wire.Call{*call})
		conn.Flush()
	}
	before := n.LocalStats().Waiting
	conn.Close()
	if after := n.LocalStats().Waiting; before != 1 || after != 0 {
		t.Errorf("%d waited before and %d after", before, after)
	}
}

func TestClosingAStreamEndsOnlyItsOwnWaits(t *testing.T) {
	n := startAlone(t, t.TempDir())
	n.Do(t.Context(), opening("holder", "key"))
	conns := make([]*Conn, 30)
	for i := range conns {
		conns[i] = n.Connect(deaf{})
		call := opening("", "key")
		call.Session = wire.SessionID{Origin: conns[i].State().Origin, Nonce: uint64(i)}
		conns[i].Submit([]wire.Call{*call})
		conns[i].Flush()
	}
	for _, conn := range conns[1:] {
		conn.Close()
	}
	if waiting := n.LocalStats().Waiting; waiting != 1 {
		t.Errorf("%d wait", waiting)
	}
}

func TestAStreamWithMoreToComeStillFlushesForOthers(t *testing.T) {
	n := startAlone(t, t.TempDir())
	conn := n.Connect(deaf{})
	n.driver.queued.Add(1) // as the stream would, while it waits for its turn
	n.driver.onTimer()
	n.driver.queued.Add(-1)
	conn.Submit(nil)
	testenv.Eventually(t, "the timer is set again", func() bool { return read(n.driver, func() bool { return n.driver.timerAt != 0 }) })
}
