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

// keysByHome waits until c uses all three nodes, and returns a key that went to each. That
// is the key's preferred node, unless a conn was slow to answer a probe just then.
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
	keys := keysByHome(t, alice)
	testenv.Eventually(t, "both lock a key of each node at the same one", func() bool {
		for home, key := range keys {
			if homeOf(t, bob, key) != home {
				keys = keysByHome(t, alice)
				return false
			}
		}
		return true
	})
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
	forwarded := func() (count int) {
		for _, tp := range taps {
			calls, _ := tp.sent()
			for _, call := range calls {
				if call.Session.Origin != calls[0].Session.Origin {
					count++
				}
			}
		}
		return count
	}
	// The client passes over a conn for as long as it is slow to answer a probe.
	testenv.Eventually(t, "every pair of keys is locked with no call forwarded", func() bool {
		before := forwarded()
		for _, outer := range keys {
			for _, inner := range keys {
				check(t, holding(t.Context(), c, outer, touch(c, inner)))
			}
		}
		return forwarded() == before
	})
	var routed []wire.Call
	for _, tp := range taps {
		calls, _ := tp.sent()
		routed = append(routed, slices.DeleteFunc(calls, func(c wire.Call) bool { return c.Flags&wire.Routed == 0 })...)
	}
	if len(routed) == 0 || slices.ContainsFunc(routed, func(c wire.Call) bool { return c.Open != nil && c.Open.HasParent() }) {
		t.Errorf("the outer acquires should be marked as routed, and no others, but these are: %+v", routed)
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
	keys, dials := keysByHome(t, c), healthy.dials.Load()
	for _, fail := range []func(){func() { cutOff.Store(true) }, frozen.silence} {
		fail()
		for _, key := range keys {
			homeOf(t, c, key)
		}
	}
	if more := healthy.dials.Load() - dials; more != 0 {
		t.Errorf("the healthy node was dialled %d more times", more)
	}
}

func TestConnsThatFallSilentTogetherAreLeftTogether(t *testing.T) {
	t.Parallel()
	proxies := []*proxy{newProxy(t, cluster.URLs[0]), newProxy(t, cluster.URLs[1]), newProxy(t, cluster.URLs[2])}
	c := connect(t, proxies[0].url, proxies[1].url, proxies[2].url)
	keysByHome(t, c)
	s := must(c.NewSession(t.Context()))(t)
	home := must(cluster.Client.Session(t.Context(), s.ID()))(t).Node[1] - '1'
	used, idle := proxies[home], proxies[(home+1)%3]
	idle.hungUp.Store(false) // a slow dial may have been given up
	used.silence()
	idle.silence()
	must(s.Lock(t.Context(), newKey()))(t)
	testenv.Eventually(t, "the idle conn is left too", idle.hungUp.Load)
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
