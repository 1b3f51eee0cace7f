package clientsuite

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func originOf(s *client.Session) string {
	origin, _, _ := strings.Cut(s.ID(), "-")
	return origin
}

// homeOf returns the origin at which a Do for key opens.
func homeOf(t *testing.T, c *client.Client, key string) (origin string) {
	t.Helper()
	check(t, c.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		_, err := s.Lock(ctx, key)
		origin = originOf(s)
		return err
	}))
	return origin
}

// keysByHome waits until c uses all three nodes, and returns a key that prefers each.
func keysByHome(t *testing.T, c *client.Client) map[string]string {
	keys := map[string]string{}
	testenv.Eventually(t, "the client uses every node", func() bool {
		key := newKey()
		keys[homeOf(t, c, key)] = key
		return len(keys) == 3
	})
	clear(keys) // the first were opened before it knew better
	for len(keys) < 3 {
		key := newKey()
		keys[homeOf(t, c, key)] = key
	}
	return keys
}

func TestRivalsForAKeyMeetAtOneNode(t *testing.T) {
	t.Parallel()
	alice, bob := connect(t, cluster.URLs...), connect(t, cluster.URLs[2], cluster.URLs[0], cluster.URLs[1])
	keysByHome(t, bob)
	for home, key := range keysByHome(t, alice) {
		if got := homeOf(t, bob, key); got != home {
			t.Errorf("%s was locked at origin %s by one client, and at %s by another", key, home, got)
		}
	}
}

func TestAChildOpensAtItsParentsNodeWhateverItsKey(t *testing.T) {
	t.Parallel()
	taps := []*tap{}
	var urls []string
	for _, url := range cluster.URLs {
		tp := newTap(t, url, func(*wire.Answers) {})
		taps, urls = append(taps, tp), append(urls, tp.url)
	}
	c := connect(t, urls...)
	keys := keysByHome(t, c)
	for _, outer := range keys {
		check(t, c.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
			must(s.Lock(ctx, outer))(t)
			for _, inner := range keys {
				check(t, c.Do(ctx, func(ctx context.Context, s *client.Session) error { return errOf(s.Lock(ctx, inner)) }))
			}
			return nil
		}))
	}
	for _, tp := range taps {
		calls, _ := tp.sent()
		if i := slices.IndexFunc(calls, func(c wire.Call) bool { return c.Session.Origin != calls[0].Session.Origin }); i >= 0 {
			t.Errorf("a node had to forward %+v", calls[i])
		}
		routed := func(c wire.Call) bool { return c.Flags&wire.Routed != 0 }
		if !slices.ContainsFunc(calls, routed) || slices.ContainsFunc(calls, func(c wire.Call) bool { return routed(c) && c.Open != nil && c.Open.HasParent() }) {
			t.Errorf("of %+v, the outer acquires should be marked as routed, and no others", calls)
		}
	}
}

func TestANodeThatFailsCostsOnlyItsOwnConn(t *testing.T) {
	t.Parallel()
	var cutOff atomic.Bool
	// A node that is cut off from the others answers probes, and says that it has no buckets.
	aside := newTap(t, cluster.URLs[1], func(m *wire.Answers) {
		if cutOff.Load() {
			m.Answers, m.Notices = nil, []wire.Notice{{Kind: wire.NoticeBuckets}}
		}
	})
	frozen := newProxy(t, cluster.URLs[2])
	healthy := newTap(t, cluster.URLs[0], func(*wire.Answers) {})
	c := connect(t, healthy.url, aside.url, frozen.url)
	keys := keysByHome(t, c)
	for _, fail := range []func(){func() { cutOff.Store(true) }, frozen.silence} {
		fail()
		for _, key := range keys {
			homeOf(t, c, key)
		}
	}
	if got := healthy.dials.Load(); got != 1 {
		t.Errorf("the healthy node was dialled %d times", got)
	}
}

func TestConnsThatFallSilentTogetherAreLeftTogether(t *testing.T) {
	t.Parallel()
	first, second := newProxy(t, cluster.URLs[0]), newProxy(t, cluster.URLs[1])
	c := connect(t, first.url, second.url, cluster.URLs[2])
	keysByHome(t, c)
	s := must(c.NewSession(t.Context()))(t)
	first.silence()
	second.silence()
	must(s.Lock(t.Context(), newKey()))(t)
	testenv.Eventually(t, "the idle conn is left too", func() bool { return second.hungUp.Load() })
}

func TestDoReturnsAtAProvisionalAnswerAndRepeatsItsClose(t *testing.T) {
	t.Parallel()
	var cut atomic.Bool
	tp := newTap(t, cluster.URLs[0], func(m *wire.Answers) {
		for i := range m.Answers {
			if a := &m.Answers[i]; a.Fence == 0 && !cut.Load() {
				a.Provisional = true // the real answer too
			}
		}
	})
	proxied := newProxy(t, tp.url)
	check(t, connect(t, proxied.url).Do(t.Context(), func(ctx context.Context, s *client.Session) error { return errOf(s.Lock(ctx, newKey())) }))
	proxied.cut()
	cut.Store(true)
	testenv.Eventually(t, "the close is sent again", func() bool {
		calls, _ := tp.sent()
		return len(slices.DeleteFunc(calls, func(c wire.Call) bool { return c.Op != wire.OpClose || c.Flags&wire.Early == 0 })) >= 2
	})
}
