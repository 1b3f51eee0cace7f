package api_test

import (
	"log/slog"
	"net"
	"sync"
	"testing"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/server"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// longStep is a client that keeps the node in the step that answers it.
type longStep struct{ begun, ended chan struct{} }

func (s longStep) Queue(server.State, []wire.Answer) {
	close(s.begun)
	<-s.ended
}

func (longStep) Send() {}

func TestANodeInALongStepShowsItsStreamsThatItLives(t *testing.T) {
	t.Parallel()
	quiet := slog.New(slog.DiscardHandler)
	backend, err := server.Start(server.Config{DataDir: t.TempDir(), Cluster: "127.0.0.1:0", Logger: quiet})
	testenv.Check(t, err)
	defer func() { testenv.Check(t, backend.Close()) }()
	testenv.Eventually(t, "the node is ready", func() bool { return backend.Ready() == nil })
	front, err := api.New(api.Config{Backend: backend, History: backend.History(), Logger: quiet})
	testenv.Check(t, err)
	defer front.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	go func() { _ = front.Serve(listener) }()
	s, _ := dial(t, "http://"+listener.Addr().String(), nil)
	origin := s.origin

	step := longStep{make(chan struct{}), make(chan struct{})}
	end := sync.OnceFunc(func() { close(step.ended) })
	defer end()
	staller := backend.Connect(step)
	go func() {
		staller.Submit([]wire.Call{{ID: 1, Op: wire.OpRenew}})
		staller.Flush()
	}()
	<-step.begun

	s.send(s.numbered(s.opening(1, "a"))...)
	for range 3 {
		equal(t, "the answers during the step", len(s.receive()), 0)
		equal(t, "the origin", s.origin, origin)
	}
	end()
	var answers []wire.Answer
	for len(answers) == 0 {
		answers = s.receive()
	}
	equal(t, "the answers after it", codes(answers), "ok")
}
