package clientsuite

import (
	"cmp"
	"context"
	"maps"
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

// homeOfADo returns the origin at which a Do opens. The Do is durable, so that it leaves
// no close unanswered.
func homeOfADo(t *testing.T, c *client.Client) (origin string) {
	t.Helper()
	check(t, c.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		_, err := s.Lock(ctx, newKey())
		origin = originOf(s)
		return err
	}, client.WithDurable()))
	return origin
}

// byAge returns the nodes' URLs with the preferred one first, and its origin.
func byAge(t *testing.T) (urls []string, preferred string) {
	origins := map[string]string{}
	for _, url := range cluster.URLs {
		origins[url] = homeOfADo(t, connect(t, url))
	}
	urls = slices.SortedFunc(maps.Keys(origins), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(origins[a]), len(origins[b])), cmp.Compare(origins[a], origins[b]))
	})
	return urls, origins[urls[0]]
}

// awaitHome waits until c opens a Do at an origin. It passes over a conn for as long as
// that is slow to answer a probe, so the next may still go elsewhere.
func awaitHome(t *testing.T, c *client.Client, origin string) {
	t.Helper()
	testenv.Eventually(t, "a Do opens at "+origin, func() bool { return homeOfADo(t, c) == origin })
}

// connectBeside returns a client that has found the preferred node, and a session of
// its own at its first address.
func connectBeside(t *testing.T, preferred string, addrs ...string) (c *client.Client, s *client.Session) {
	t.Helper()
	alone := connect(t, addrs[0])
	first := homeOfADo(t, alone)
	check(t, alone.Close())
	testenv.Eventually(t, "the first address is the first to answer", func() bool {
		if c != nil {
			check(t, c.Close())
		}
		c = connect(t, addrs...)
		s = must(c.NewSession(t.Context()))(t)
		return originOf(s) == first
	})
	awaitHome(t, c, preferred)
	return c, s
}

func TestEveryClientFindsThePreferredNode(t *testing.T) {
	t.Parallel()
	urls, preferred := byAge(t)
	for first := range urls {
		awaitHome(t, connect(t, slices.Concat(urls[first:], urls[:first])...), preferred)
	}
}

func TestAChildOpensAtItsParentsNode(t *testing.T) {
	t.Parallel()
	urls, preferred := byAge(t)
	tp := newTap(t, urls[0], func(*wire.Answers) {})
	c, parent := connectBeside(t, preferred, urls[1], tp.url)
	testenv.Eventually(t, "none of a child's calls goes through the preferred node", func() bool {
		before, _ := tp.sent()
		check(t, c.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
			return errOf(s.Lock(ctx, newKey()))
		}, client.WithParent(parent.ID())))
		after, _ := tp.sent()
		return len(after) == len(before)
	})
}

func TestANodeThatFailsCostsOnlyItsOwnConn(t *testing.T) {
	t.Parallel()
	urls, preferred := byAge(t)
	for _, failure := range []string{"cut off", "frozen"} {
		var cutOff atomic.Bool
		// A node that is cut off from the others answers probes, and says that it is aside.
		failing := newProxy(t, newTap(t, urls[0], func(m *wire.Answers) {
			if cutOff.Load() {
				m.Answers, m.Notices = nil, []wire.Notice{{Kind: wire.NoticeRole, Role: wire.RoleAside}}
			}
		}).url)
		healthy := newTap(t, urls[1], func(*wire.Answers) {})
		c, _ := connectBeside(t, preferred, healthy.url, failing.url)
		dials := healthy.dials.Load()
		if failure == "frozen" {
			failing.silence()
		} else {
			cutOff.Store(true)
		}
		homeOfADo(t, c)
		if more := healthy.dials.Load() - dials; more != 0 {
			t.Errorf("%s: the healthy node was dialled %d more times", failure, more)
		}
	}
}

func TestConnsThatFallSilentTogetherAreLeftTogether(t *testing.T) {
	t.Parallel()
	urls, preferred := byAge(t)
	used, idle := newProxy(t, urls[1]), newProxy(t, urls[0])
	_, s := connectBeside(t, preferred, used.url, idle.url, urls[2])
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
