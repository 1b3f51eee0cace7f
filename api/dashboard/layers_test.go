package dashboard_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/lockd/lockd/client"
)

// helper opens a child of a session.
func (c *cluster) helper(parent *client.Session, name string) *client.Session {
	c.t.Helper()
	s, err := c.client.Join(c.t.Context(), parent.ID(), client.WithName(name))
	c.must(err)
	return s
}

func TestFamiliesAreShownAsSuch(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	order, refund := c.holder("order", client.Exclusive("cart/7")), c.holder("refund", client.Exclusive("stock/3"))
	reserve := c.helper(order, "reserve")
	_, err := reserve.Lock(t.Context(), "cart/7")
	c.must(err)
	c.ask(reserve, client.Exclusive("stock/3"))

	b.load(c.url, "sessions/"+order.ID())
	b.see("main", "Waits for 1 helper", "reserve", "stock/3")
	b.activate("tbody a.session")
	b.see("main", "Helper of order", "Durable no", "exclusive borrowed")
	b.visit("locks?key=cart/7")
	b.see("main", "2 holders", "borrowed")

	c.ask(c.holder("audit"), client.Shared("cart/7"))
	b.visit("graph")
	b.see(".edge.runs", "helper")

	b.visit("deadlocks/" + c.lost(c.ask(c.helper(refund, "restore"), client.Exclusive("cart/7"))).ID)
	b.see(".figure.victim", "refund")
	b.see(".cycle", "waits for helper a child session run as restore")
	b.see("td.wide", "started helper")
}

func TestACallThatNeedsItsCallersKeyIsShownAsFinal(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	billing := httptest.NewServer(c.client.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_ = c.client.Do(r.Context(), locking("cart/7"), client.WithName("charge"))
	})))
	defer billing.Close()
	err := c.client.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		c.must(locking("cart/7")(ctx, s))
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, billing.URL+"/charge", nil)
		response, err := c.client.Transport(nil).RoundTrip(request)
		if err == nil {
			response.Body.Close()
		}
		return err
	}, client.WithName("order"))
	if !errors.Is(err, client.ErrDeadlock) {
		t.Fatalf("the order ended with %v, want a deadlock", err)
	}

	b.load(c.url, "deadlocks")
	b.see(".cycle-line", "/charge", "final")
	b.activate(".cycle-line")
	b.see("h1", "Final deadlock")
	b.see(".cycle", "/charge a call to a service served by charge")
	b.see("td.wide", "called POST")
}

func TestASuspectedDeadlockIsInViewExactlyWhileItLasts(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	giveUp, holding := make(chan struct{}), make(chan string, 1)
	go func() {
		_ = c.client.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
			err := locking("report")(ctx, s)
			go func() { _ = c.client.Do(ctx, locking("report"), client.WithName("worker")) }()
			holding <- s.ID()
			<-giveUp
			return err
		}, client.WithName("batch"))
	}()
	batch := <-holding
	for event, err := range c.client.Events(t.Context(), "0") {
		c.must(err)
		if event.Stuck != nil {
			break
		}
	}

	b.load(c.url, "sessions/"+batch)
	b.see("main", "Declared waits", "uncertain")
	b.load(c.url, "")
	b.see(".notice", "Suspected deadlock.")
	b.see(".incident", "may wait for goroutine", "client.Await(ctx, group.Wait)")

	// Another wait keeps the page asking, so it is the answer that clears it.
	c.holder("backup", client.Exclusive("archive"))
	c.ask(c.holder("restore"), client.Exclusive("archive"))
	b.see(".columns", "archive")
	close(giveUp)
	b.seeCount(".notice", 0)
}

func locking(key string) func(context.Context, *client.Session) error {
	return func(ctx context.Context, s *client.Session) error {
		_, err := s.Lock(ctx, key)
		return err
	}
}
