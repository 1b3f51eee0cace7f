//go:build unix

package contract

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/client"
)

// agent is the Go client's agent.
type agent struct {
	actors, clients sync.Map // by name

	mu      sync.Mutex
	replies *json.Encoder
}

func runGoAgent() {
	g := &agent{replies: json.NewEncoder(os.Stdout)}
	for lines := json.NewDecoder(os.Stdin); ; {
		var command Command
		if lines.Decode(&command) != nil {
			return
		}
		switch a := g.actor(command.Actor); command.Op {
		case "start":
			go a.run(context.Background(), command.Client)
		case "cancel":
			(*a.cancel.Load())()
		default:
			a.mailbox <- command
		}
	}
}

func (g *agent) actor(name string) *actor {
	a, _ := g.actors.LoadOrStore(name, &actor{agent: g, name: name, mailbox: make(chan Command, 64)})
	return a.(*actor)
}

type actor struct {
	agent            *agent
	name, clientName string
	mailbox          chan Command
	cancel           atomic.Pointer[context.CancelFunc] // of its latest lock
	session          *client.Session
	term             *client.Term
	failure          error
}

func (a *actor) client() *client.Client {
	c, _ := a.agent.clients.Load(a.clientName)
	return c.(*client.Client)
}

func (a *actor) reply(reply Reply, err error) {
	reply.Actor, reply.Result = a.name, cmp.Or(reply.Result, "ok")
	if err != nil {
		a.failure, reply.Result, reply.Detail = err, resultOf(err), err.Error()
	}
	if lost, ok := errors.AsType[*client.DeadlockError](err); ok {
		reply.Final = lost.Incident.Final
	}
	a.agent.mu.Lock()
	defer a.agent.mu.Unlock()
	_ = a.agent.replies.Encode(reply) // the test has ended
}

func resultOf(err error) string {
	refused, isRefusal := errors.AsType[*client.Error](err)
	switch {
	case errors.Is(err, client.ErrDeadlock):
		return "deadlock"
	case errors.Is(err, client.ErrUnavailable):
		return "unavailable"
	case isRefusal:
		return string(refused.Code)
	case errors.Is(err, context.Canceled):
		return "cancelled"
	}
	return "error"
}

func (a *actor) run(ctx context.Context, clientName string) {
	a.clientName = clientName
	a.reply(Reply{}, a.takeCommands(ctx))
}

func (a *actor) takeCommands(ctx context.Context) error {
	for {
		switch command := <-a.mailbox; command.Op {
		case "throw":
			return cmp.Or(a.failure, errors.New("thrown"))
		case "return", "exit":
			return nil
		default:
			a.reply(a.obey(ctx, command))
		}
	}
}

func (a *actor) obey(ctx context.Context, command Command) (reply Reply, err error) {
	switch s := a.session; command.Op {
	case "connect":
		err = a.connect(command)
	case "disconnect":
		err = a.client().Close()
	case "do":
		err = a.client().Do(ctx, a.attempt, optionsIn(command)...)
	case "open":
		a.session, err = a.client().NewSession(ctx, optionsIn(command)...)
	case "close":
		err = a.close(ctx)
	case "lock":
		return a.lock(ctx, command)
	case "unlock":
		err = s.Unlock(ctx, command.Keys...)
	case "downgrade":
		err = s.Downgrade(ctx, command.Key)
	case "keep":
		err = s.KeepPermits(ctx, command.Key, command.Count)
	case "id":
		reply.Value = s.ID()
	case "check":
		err = s.Err()
	case "watch":
		err = a.watch()
	case "campaign":
		return a.campaign(ctx, command)
	case "leader":
		var leader client.Leader
		leader, err = a.client().Leader(ctx, command.Key)
		reply.Value = leader.Name
	case "spawn":
		a.spawn(ctx, command)
	case "await":
		err = a.await(ctx, command)
	case "serve":
		reply.Value = a.serve()
	case "call":
		err = a.call(ctx, command.URL)
	default:
		err = fmt.Errorf("%q is no op", command.Op)
	}
	return reply, err
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

func (a *actor) connect(command Command) error {
	cfg := client.Config{Addrs: command.Addrs, Token: command.Token, GiveUpAfter: millis(command.GiveUpMS)}
	if command.CA != "" {
		cfg.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		cfg.TLS.RootCAs.AppendCertsFromPEM([]byte(command.CA))
	}
	c, err := client.New(cfg)
	a.agent.clients.Store(a.clientName, c)
	return err
}

func optionsIn(command Command) []client.Option {
	options := []client.Option{
		client.WithName(command.Name), client.WithTTL(millis(cmp.Or(command.TTLMS, 30_000))),
		client.WithPriority(command.Priority), client.WithLabels(command.Labels), client.WithParent(command.Parent),
		client.WithAtLeast(millis(command.AtLeastMS)), client.WithAtMost(millis(command.AtMostMS)),
	}
	if command.Durable {
		options = append(options, client.WithDurable())
	}
	if command.ReleaseOnDeadlock {
		options = append(options, client.WithReleaseOnDeadlock())
	}
	return options
}

func (a *actor) attempt(ctx context.Context, s *client.Session) error {
	defer func(outer *client.Session) { a.session = outer }(a.session)
	a.session = s
	a.reply(Reply{Result: "running"}, nil)
	return a.takeCommands(ctx)
}

func (a *actor) lock(ctx context.Context, command Command) (Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.cancel.Store(&cancel)
	wait := millis(command.WaitMS)
	if wait < 0 {
		wait = client.Forever
	}
	fence, err := a.session.Acquire(ctx, wait, command.Claims...)
	return Reply{Result: "granted", Fence: fence}, err
}

func (a *actor) watch() error {
	<-a.session.Done()
	return context.Cause(a.session.Context())
}

func (a *actor) campaign(ctx context.Context, command Command) (Reply, error) {
	term, err := a.client().Campaign(ctx, command.Key, command.Name, optionsIn(command)...)
	if err != nil {
		return Reply{}, err
	}
	a.term = term
	return Reply{Result: "granted", Fence: term.Fence}, nil
}

func (a *actor) close(ctx context.Context) error {
	if term := a.term; term != nil {
		a.term = nil
		return term.Resign(ctx)
	}
	return a.session.Close(ctx)
}

func (a *actor) spawn(ctx context.Context, command Command) {
	ctx = context.WithoutCancel(ctx)
	if command.Detached {
		ctx = client.Detach(ctx)
	}
	for _, name := range command.Actors {
		go a.agent.actor(name).run(ctx, a.clientName)
	}
}

func (a *actor) await(ctx context.Context, command Command) error {
	var guests sync.WaitGroup
	for _, name := range command.Actors {
		guests.Go(func() { a.agent.actor(name).run(ctx, a.clientName) })
	}
	return client.Await(ctx, func() error {
		guests.Wait()
		return nil
	})
}

func (a *actor) serve() (url string) {
	return httptest.NewServer(a.client().Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		// As in the other languages, the handler goes on when its caller has hung up.
		a.agent.actor(r.URL.Path[1:]).run(context.WithoutCancel(r.Context()), a.clientName)
	}))).URL
}

func (a *actor) call(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := a.client().Transport(nil).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
