package clientsuite

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestSessionsRenewThemselvesEvenWhileWaiting(t *testing.T) {
	t.Parallel()
	ctx, key, ttl := t.Context(), newKey(), client.WithTTL(3*time.Second)
	alice, bob := sessionOn(t, 0, ttl), sessionOn(t, 1, ttl)
	must(alice.Lock(ctx, key))(t)
	waiting, firstLeaseOver := lockLater(ctx, bob, key), time.Now().Add(4*time.Second)
	testenv.Eventually(t, "the first leases are over", func() bool { return time.Now().After(firstLeaseOver) })
	check(t, errors.Join(alice.Err(), bob.Err(), alice.Unlock(ctx, key), <-waiting))
}

func TestOnASilentNetworkTheContextEndsBeforeASuccessorStarts(t *testing.T) {
	t.Parallel()
	ctx, key, proxied := t.Context(), newKey(), newProxy(t, cluster.URLs[0])
	alice := must(connect(t, proxied.url).NewSession(ctx, client.WithTTL(2*time.Second)))(t)
	must(alice.Lock(ctx, key))(t)
	proxied.silence()
	stuck := lockLater(ctx, alice, newKey())
	must(sessionOn(t, 1).Lock(ctx, key))(t)
	if deadline := alice.Deadline(); !deadline.Before(time.Now()) {
		t.Errorf("the key was granted again with %v of the lease left", time.Until(deadline))
	}
	wantErr(t, <-stuck, client.ErrSessionGone) // by its timer: nobody has asked
	<-alice.Done()
	wantErr(t, context.Cause(alice.Context()), client.ErrSessionGone)
}

func TestSilentNodeIsLeftAndTheWaitKeepsItsPlace(t *testing.T) {
	t.Parallel()
	ctx, key, proxied := t.Context(), newKey(), newProxy(t, cluster.URLs[0])
	alice, carol := sessionOn(t, 1), sessionOn(t, 2)
	bob, held := must(preferring(t, proxied.url, cluster.URLs[1]).NewSession(ctx))(t), newKey()
	must(bob.Lock(ctx, held))(t)
	must(alice.Lock(ctx, key))(t)
	first := lockLater(ctx, bob, key)
	awaitState(t, key, "exclusive | exclusive")
	lockLater(ctx, carol, key)
	awaitState(t, key, "exclusive | exclusive | exclusive")

	proxied.silence()
	check(t, bob.Unlock(ctx, held)) // answered only by another node
	check(t, alice.Unlock(ctx, key))
	check(t, <-first)
}

// preferring returns a client whose stream runs to first, however slow that is to
// answer, and that then has second to turn to.
func preferring(t *testing.T, first, second string) *client.Client {
	spare := newProxy(t, second)
	spare.silence()
	c := connect(t, first, spare.url)
	must(c.NewSession(t.Context()))(t)
	spare.cut()
	spare.dropCalls.Store(false)
	spare.dropAnswers.Store(false)
	return c
}

func TestGrantWhoseAnswerIsLostIsUndoneOnAnotherNode(t *testing.T) {
	t.Parallel()
	key, proxied := newKey(), newProxy(t, cluster.URLs[0])
	alice := must(preferring(t, proxied.url, cluster.URLs[1]).NewSession(t.Context()))(t)
	ctx, cancel := context.WithCancel(t.Context())
	proxied.dropAnswers.Store(true)
	waiting := lockLater(ctx, alice, key)
	awaitState(t, key, "exclusive")
	proxied.silence()
	cancel()
	if err := <-waiting; err == nil {
		t.Skip("the client failed over before the call could be cancelled")
	}
	awaitState(t, key, "")
	check(t, alice.Err())
}

func TestRepeatedReleaseCannotFreeALaterHold(t *testing.T) {
	t.Parallel()
	ctx, key, proxied := t.Context(), newKey(), newProxy(t, cluster.URLs[0])
	alice := must(preferring(t, proxied.url, cluster.URLs[1]).NewSession(ctx))(t)
	first := must(alice.Lock(ctx, key))(t)
	proxied.dropAnswers.Store(true)
	impatient, cancel := context.WithCancel(ctx)
	cancel()
	wantErr(t, alice.Unlock(impatient, key), context.Canceled)
	if second := must(alice.Lock(ctx, key))(t); second <= first {
		t.Errorf("fence %d came after %d", second, first)
	}
	wantState(t, key, "exclusive")
}

func TestLocksAndWaitsSurviveTheirNode(t *testing.T) {
	ctx, nodes := t.Context(), daemontest.Start(t, 3)
	c := connect(t, daemontest.URLs(nodes)...)
	alice, bob := must(c.NewSession(ctx))(t), must(c.NewSession(ctx))(t)
	fence := must(alice.Lock(ctx, "k"))(t)
	waiting := lockLater(ctx, bob, "k")
	testenv.Eventually(t, "bob waits", func() bool { return state(t, c, "k") == "exclusive | exclusive" })

	home := must(c.Session(ctx, alice.ID()))(t).Node
	check(t, nodes[home[1]-'1'].Close())
	if again := must(alice.Lock(ctx, "k"))(t); again != fence || len(waiting) > 0 {
		t.Fatalf("the hold with fence %d became %d, or bob's wait ended", fence, again)
	}
	check(t, errors.Join(alice.Unlock(ctx, "k"), alice.Unlock(ctx, "k")))
	check(t, <-waiting)
	check(t, c.Do(ctx, func(ctx context.Context, s *client.Session) error { return errOf(s.Lock(ctx, "new")) }))
}

func TestDoOpensWithItsFirstLockAndOnlyThen(t *testing.T) {
	tp := newTap(t, cluster.URLs[0], func(*wire.Answers) {})
	check(t, connect(t, tp.url).Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		return errors.Join(errOf(s.Lock(ctx, newKey())), errOf(s.Lock(ctx, newKey())))
	}))
	calls, _ := tp.sent()
	if len(calls) != 3 || calls[0].Op != wire.OpAcquire || calls[0].Open == nil || calls[1].Open != nil || calls[2].Op != wire.OpClose {
		t.Fatalf("sent %+v", calls)
	}
}

func TestCallsMadeTogetherShareMessages(t *testing.T) {
	tp := newTap(t, cluster.URLs[0], func(*wire.Answers) {})
	c := connect(t, tp.url)
	var group errgroup.Group
	for range 500 {
		group.Go(func() error {
			return c.Do(t.Context(), func(ctx context.Context, s *client.Session) error { return errOf(s.Lock(ctx, newKey())) })
		})
	}
	check(t, group.Wait())
	if calls, messages := tp.sent(); messages > len(calls)/2 {
		t.Fatalf("%d calls took %d messages", len(calls), messages)
	}
}

func TestUnknownOutcomeIsRepeatedUnderAHigherNumber(t *testing.T) {
	failures := 2
	tp := newTap(t, cluster.URLs[0], func(m *wire.Answers) {
		if len(m.Answers) > 0 && failures > 0 {
			failures--
			m.Answers[0] = wire.Answer{ID: m.Answers[0].ID, Problem: wire.Problemf(wire.CodeUnavailable, "leaving")}
		}
	})
	key := newKey()
	check(t, connect(t, tp.url).Do(t.Context(), func(ctx context.Context, s *client.Session) error { return errOf(s.TryLock(ctx, key)) }))
	calls, _ := tp.sent()
	if last := calls[2]; last.Session != calls[0].Session || last.Open == nil || last.Seq <= calls[1].Seq {
		t.Fatalf("sent %+v", calls)
	}
	wantState(t, key, "")
}

func TestNodeWithNoViewIsAskedAgainAndARetiredOriginIsReplaced(t *testing.T) {
	const retired = 1 << 40 // as far as any view knows
	messages := 0
	tp := newTap(t, cluster.URLs[0], func(m *wire.Answers) {
		if messages++; messages < 3 {
			m.Origin = 0
		} else if messages == 3 {
			m.Origin = retired
		}
	})
	s := must(connect(t, tp.url).NewSession(t.Context()))(t)
	if calls, _ := tp.sent(); calls[0].Session.Origin != retired || calls[0].Session.String() == s.ID() {
		t.Fatalf("opened %s by %+v", s.ID(), calls)
	}
}

func TestNodeThatAnswersOnlyProbesIsLeft(t *testing.T) {
	t.Parallel()
	swallowed := false
	tp := newTap(t, cluster.URLs[0], func(m *wire.Answers) {
		if !swallowed && len(m.Answers) > 0 {
			swallowed, m.Answers = true, nil
		}
	})
	must(connect(t, tp.url).NewSession(t.Context()))(t)
	if calls, _ := tp.sent(); len(calls) < 2 {
		t.Fatalf("sent %+v", calls)
	}
}

func TestSessionClosedElsewhereIsNotReopened(t *testing.T) {
	ctx, alice := t.Context(), sessionOn(t, 0)
	request := must(http.NewRequestWithContext(ctx, http.MethodDelete, cluster.URLs[1]+"/v1/sessions/"+alice.ID(), nil))(t)
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	response.Body.Close()
	wantErr(t, errOf(alice.Lock(ctx, newKey())), client.ErrSessionGone)
	<-alice.Done()
}

func TestNoNodeAnswers(t *testing.T) {
	t.Parallel()
	hangsUp := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer hangsUp.Close()
	go func() {
		for conn, err := hangsUp.Accept(); err == nil; conn, err = hangsUp.Accept() {
			conn.Close()
		}
	}()
	notLockd := httptest.NewServer(http.NotFoundHandler())
	defer notLockd.Close()

	c := connect(t, hangsUp.Addr().String(), notLockd.URL)
	for _, err := range []error{
		errOf(c.NewSession(t.Context())),
		errOf(c.Cluster(t.Context())),
		c.Do(t.Context(), func(ctx context.Context, s *client.Session) error { return errOf(s.Lock(ctx, "k")) }),
	} {
		if wantErr(t, err, client.ErrUnavailable); !strings.Contains(err.Error(), notLockd.URL+": it answered HTTP 404") {
			t.Errorf("%q does not say what each node did", err)
		}
	}
	must(connect(t, hangsUp.Addr().String(), cluster.URLs[0]).Cluster(t.Context()))(t)
}

func TestOpeningGivesUpOnAClusterThatStaysUnavailable(t *testing.T) {
	t.Parallel()
	tp := newTap(t, cluster.URLs[0], func(m *wire.Answers) { m.Origin = 0 })
	c := must(client.New(client.Config{Addrs: []string{tp.url}, GiveUpAfter: time.Second}))(t)
	defer c.Close()
	wantErr(t, errOf(c.NewSession(t.Context())), client.ErrUnavailable)
}

func TestTokenIsSentAndARefusalIsNotRetried(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	url := daemontest.Start(t, 1, func(cfg *daemon.Config) {
		cfg.Tokens = []api.Token{{Name: "app", Role: api.Client, Secret: secret}}
	})[0].URL()
	wantCode(t, errOf(connect(t, url).NewSession(t.Context())), wire.CodeUnauthorized)
	wantCode(t, errOf(connect(t, url).Cluster(t.Context())), wire.CodeUnauthorized)

	c := must(client.New(client.Config{Addrs: []string{url}, Token: secret + "\n"}))(t)
	defer c.Close()
	must(c.NewSession(t.Context()))(t)
	wantCode(t, c.EndGrace(t.Context()), wire.CodeForbidden)
}
