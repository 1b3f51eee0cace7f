//go:build unix

package proctest_test

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

type (
	node = proctest.Node
	body = map[string]any
)

// story is a cluster, with the steps that the tests are told in.
type story struct {
	*testing.T
	*proctest.Cluster
}

func begin(t *testing.T, size int, args ...string) story {
	t.Parallel()
	return story{t, proctest.Start(t, proctest.Options{Size: size, Args: args})}
}

func (s story) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// settle waits until nodes are the whole view, and returns the detector.
func (s story) settle(nodes ...*node) *node {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), testenv.Patience)
	defer cancel()
	detector, err := proctest.Settle(ctx, nodes...)
	s.must(err)
	return detector
}

// try makes one call.
func (s story) try(n *node, method, path string, request, answer any) error {
	ctx, cancel := context.WithTimeout(s.Context(), testenv.Patience)
	defer cancel()
	return n.Call(ctx, method, path, request, answer)
}

// call repeats a call until its outcome is known.
func (s story) call(n *node, method, path string, request, answer any) (err error) {
	s.Helper()
	testenv.Eventually(s, n.Name+" answers "+path, func() bool {
		err = s.try(n, method, path, request, answer)
		code := proctest.Code(err)
		return err == nil || code != "" && code != wire.CodeUnavailable
	})
	return err
}

func (s story) open(n *node, ttl string) string {
	s.Helper()
	var session struct{ ID string }
	s.must(s.call(n, http.MethodPost, "/v1/sessions", body{"ttl": ttl}, &session))
	return session.ID
}

func (s story) acquire(n *node, session, key, wait string) (wire.Fence, error) {
	s.Helper()
	var grant struct{ Fence wire.Fence }
	err := s.call(n, http.MethodPost, "/v1/acquire", body{"session": session, "key": key, "wait": wait}, &grant)
	return grant.Fence, err
}

type hold struct {
	session, key string
	fence        wire.Fence
}

// hold takes a key in a new session whose home is n.
func (s story) hold(n *node, key string) hold {
	s.Helper()
	session := s.open(n, "5m")
	fence, err := s.acquire(n, session, key, "30s")
	s.must(err)
	return hold{session, key, fence}
}

// holdEverywhere takes one key on each node.
func (s story) holdEverywhere() (holds []hold) {
	for _, n := range s.Nodes {
		holds = append(holds, s.hold(n, "held on "+n.Name))
	}
	return holds
}

// survived checks through n that each hold still excludes others, has its fence,
// is released by one call, and is followed by a higher fence.
func (s story) survived(n *node, holds ...hold) {
	s.Helper()
	rival := s.open(n, "5m")
	for _, h := range holds {
		if _, err := s.acquire(n, rival, h.key, "0s"); proctest.Code(err) != wire.CodeBusy {
			s.Fatalf("a rival for %q got %v, want busy", h.key, err)
		}
		if fence, err := s.acquire(n, h.session, h.key, "0s"); fence != h.fence || err != nil {
			s.Fatalf("the holder of %q with fence %d now gets %d, %v", h.key, h.fence, fence, err)
		}
		s.must(s.call(n, http.MethodPost, "/v1/release", body{"session": h.session, "key": h.key}, nil))
		if fence, err := s.acquire(n, rival, h.key, "30s"); fence <= h.fence || err != nil {
			s.Fatalf("after fence %d on %q came %d, %v", h.fence, h.key, fence, err)
		}
	}
	_ = s.call(n, http.MethodDelete, "/v1/sessions/"+rival, nil, nil) // a repeat finds it gone
}

// deadlock makes a cycle of two sessions on a and b, and calls meanwhile as the
// last request goes out. It returns the incident that the victim was told of.
func (s story) deadlock(a, b *node, meanwhile func()) *wire.Incident {
	s.Helper()
	left, right := s.hold(a, "left"), s.hold(b, "right")
	ends := make(chan error, 2)
	reach := func(n *node, session, key string) {
		_, err := s.acquire(n, session, key, "50s")
		_ = s.call(n, http.MethodDelete, "/v1/sessions/"+session, nil, nil) // a repeat finds it gone
		ends <- err
	}
	go reach(a, left.session, right.key)
	testenv.Eventually(s, "the first session waits", func() bool {
		var session wire.Session
		return s.try(a, http.MethodGet, "/v1/sessions/"+left.session, nil, &session) == nil && session.State == wire.Waiting
	})
	go reach(b, right.session, left.key)
	meanwhile()
	first, second := <-ends, <-ends
	problem, _ := errors.AsType[*wire.Problem](cmp.Or(first, second))
	if problem == nil || problem.Deadlock == nil || first != nil && second != nil {
		s.Fatalf("the waits ended with %v and %v, want one victim and one grant", first, second)
	}
	return problem.Deadlock
}

// history checks that n's history is these incidents, oldest first.
func (s story) history(n *node, want ...*wire.Incident) {
	s.Helper()
	var page wire.IncidentPage
	testenv.Eventually(s, n.Name+" has the incidents", func() bool {
		return s.try(n, http.MethodGet, "/v1/deadlocks", nil, &page) == nil && len(page.Deadlocks) >= len(want)
	})
	slices.Reverse(page.Deadlocks)
	if !slices.EqualFunc(page.Deadlocks, want, func(a, b *wire.Incident) bool { return a.ID == b.ID && a.Victim == b.Victim }) {
		s.Fatalf("%s has %d incidents, which are not the %d that victims were told of", n.Name, len(page.Deadlocks), len(want))
	}
}

// operate runs a lockd command against n until it succeeds.
func (s story) operate(n *node, args ...string) {
	s.Helper()
	testenv.Eventually(s, "lockd "+strings.Join(args, " ")+" succeeds", func() bool {
		out, err := exec.CommandContext(s.Context(), s.Binary, append(args, "--addr", n.URL())...).CombinedOutput()
		if err != nil {
			s.Logf("%s", out)
		}
		return err == nil
	})
}

func (s story) awaitLog(n *node, text string) {
	s.Helper()
	testenv.Eventually(s, n.Name+" logs "+text, func() bool { return strings.Contains(n.Log(), text) })
}

func (s story) wipe(nodes ...*node) {
	s.must(proctest.Kill(nodes...))
	for _, n := range nodes {
		s.must(os.RemoveAll(n.Dir))
	}
}
