package client

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
)

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"":                              DefaultAddr,
		" Node1:7500/ \r\n":             "http://node1:7500",
		"node1":                         "http://node1:7400",
		":7500":                         "http://127.0.0.1:7500",
		"[::1]":                         "http://[::1]:7400",
		"http://[::1]/":                 "http://[::1]",
		"HTTPS://Locks.Example/lockd//": "https://locks.example/lockd",
		"a:1, b:2,,a:1":                 "http://a:1 http://b:2",
	} {
		if got, err := parseAddrs([]string{typed}, false); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, %v; want %s", typed, got, err, want)
		}
	}
	if got, _ := parseAddrs([]string{"a:1"}, true); got[0] != "https://a:1" {
		t.Errorf("with TLS, got %q", got)
	}
	for _, typed := range []string{"ftp://a", "a:port", "a:70000", "http://", "a:1?x=1", "http://me:hunter2@a", "::1"} {
		if got, err := parseAddrs([]string{typed}, false); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %q, %v", typed, got, err)
		}
	}
}

func FuzzAddress(f *testing.F) {
	f.Add("HTTP://a:1/b/")
	f.Add("[::1]")
	f.Add("a/b%2Cc%40")
	f.Add(`a/b%2Cc%40"`)
	f.Fuzz(func(t *testing.T, typed string) {
		addrs, err := parseAddrs([]string{typed}, false)
		if err != nil {
			return
		}
		if again, err := parseAddrs(addrs, false); err != nil || !slices.Equal(again, addrs) {
			t.Fatalf("%q gives %q, which gives %q, %v", typed, addrs, again, err)
		}
	})
}

func TestClockCountsSuspensionAndNeverGoesBack(t *testing.T) {
	const s = time.Second
	var c clock
	for _, step := range []struct {
		what                  string
		monotonic, wall, want time.Duration
	}{
		{"running", 10 * s, 10 * s, 10 * s},
		{"a late reading", 11 * s, 11*s - s/10, 11 * s},
		{"back to normal", 12 * s, 12 * s, 12 * s},
		{"suspended for 60 s", 13 * s, 73 * s, 73 * s},
		{"wall clock set back", 14 * s, 0, 74 * s},
		{"suspended for 5 s", 15 * s, 6 * s, 80 * s},
	} {
		if got := c.at(step.monotonic, step.wall) - 1; got != step.want {
			t.Errorf("%s: got %v, want %v", step.what, got, step.want)
		}
	}
}

// leased returns a session that was promised a 10 s lease by a call sent at
// sentAt, with no node and no goroutines behind it.
func leased(t *testing.T) (s *Session, sentAt instant) {
	c, _ := New(Config{})
	c.started = true
	s = &Session{client: c, opened: true, conn: &conn{client: c, origin: 1, pending: map[uint64]*call{}}}
	if err := errors.Join(s.configure([]Option{WithTTL(10 * time.Second)}), s.begin(context.Background())); err != nil {
		t.Fatal(err)
	}
	sentAt = c.clock.now()
	s.extend(sentAt, &wire.Answer{TTL: s.spec.TTL}, sentAt+5*time.Second)
	return s, sentAt
}

func TestLeaseCountsFromTheSendingLessAMargin(t *testing.T) {
	s, sentAt := leased(t)
	if left := s.deadline - sentAt; left >= 10*time.Second || left < 9*time.Second {
		t.Fatalf("a 10 s lease lasts %v", left)
	}
}

func TestALongLeaseIsRenewedWithinTheGracePeriod(t *testing.T) {
	s, now := leased(t)
	s.spec.TTL = wire.MaxTTL
	s.extend(now, &wire.Answer{TTL: s.spec.TTL}, now)
	for range 3 {
		now += 20 * time.Second
		s.tend(now)
		sent := s.conn.takeBatch(nil)
		if len(sent) != 1 || sent[0].Op != wire.OpRenew {
			t.Fatalf("after 20 s the client sent %+v", sent)
		}
		s.renewing = false
	}
}

func TestRenewalsGatherInRoundsAndAreNeverLate(t *testing.T) {
	for _, ttl := range []time.Duration{wire.MinTTL.Std(), 10 * time.Second, time.Minute} {
		gap, rounds := ttl/3, map[instant]bool{}
		for last := time.Hour; last < time.Hour+gap; last += gap / 1000 {
			next := nextRenewal(last, ttl)
			rounds[next] = true
			if next > last+gap || next < last+gap*9/10 {
				t.Fatalf("a lease of %v is renewed after %v", ttl, next-last)
			}
		}
		if len(rounds) > roundsPerGap+1 {
			t.Errorf("leases of %v are renewed in %d rounds", ttl, len(rounds))
		}
	}
}

func TestASilentNodeIsLeftSoonerForACallerThanForRenewals(t *testing.T) {
	for op, want := range map[wire.Op]time.Duration{wire.OpAcquire: firstSilence, wire.OpRenew: maxPatience} {
		s, probedAt := leased(t)
		cn, now := s.conn, probedAt
		cn.ctx, cn.fail = context.WithCancelCause(context.Background())
		cn.pending[1], cn.pending[2] = s.newCall(wire.OpRenew), s.newCall(op)
		cn.probedAt, cn.silence = probedAt, firstSilence
		for ; cn.ctx.Err() == nil && now < probedAt+time.Minute; now += tick {
			cn.watch(now)
		}
		if borne := now - probedAt; borne < want || borne > want+3*tick {
			t.Errorf("with op %v the silence was borne for %v, want %v", op, borne, want)
		}
	}
}

func TestSuspensionEndsTheSession(t *testing.T) {
	s, _ := leased(t)
	s.client.clock.slept += time.Minute
	if err := s.Err(); !errors.Is(err, ErrSessionGone) || s.Context().Err() == nil {
		t.Fatalf("got %v", err)
	}
}

func TestVictimsLastLeaseIsNotExtended(t *testing.T) {
	s, sentAt := leased(t)
	before := s.deadline
	s.abort(ErrDeadlock, true)
	s.extend(sentAt+time.Second, &wire.Answer{TTL: s.spec.TTL}, sentAt+time.Second)
	if s.deadline != before || s.Err() != nil {
		t.Fatalf("deadline moved by %v; %v", s.deadline-before, s.Err())
	}
	if s.expire(before); !errors.Is(s.Err(), ErrDeadlock) {
		t.Fatalf("ended with %v", s.Err())
	}
}

func TestAnAcquireThatAReleaseCrossesIsMadeAgain(t *testing.T) {
	s, now := leased(t)
	s.holds.take([]Claim{Exclusive("key")})
	again, err := s.callWith(wire.OpAcquire, []Claim{Exclusive("key")})
	if err := errors.Join(err, s.startAcquire(context.Background(), again)); err != nil {
		t.Fatal(err)
	}
	sent := s.conn.takeBatch(nil)
	impatient, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.Unlock(impatient, "key")
	for _, call := range s.conn.takeBatch(sent) {
		if p := s.conn.receive(&wire.Answer{ID: call.ID, Fence: 1, TTL: s.spec.TTL}, now); p != nil {
			t.Fatal(p)
		}
	}
	if sent := s.conn.takeBatch(nil); again.resolved || len(sent) != 1 || sent[0].Op != wire.OpAcquire {
		t.Fatalf("resolved: %v; the release was followed by %+v", again.resolved, sent)
	}
}

func TestSizeBoundsTheEncoding(t *testing.T) {
	s := &Session{seq: math.MaxUint64 - 1}
	s.family.self = s
	k := &call{session: s, op: wire.OpAcquire, wait: Forever}
	for range 100 {
		k.claims = append(k.claims, Permits(strings.Repeat("k", wire.MaxKeyBytes), math.MaxInt32, math.MaxInt32))
	}
	for _, s.opened = range []bool{false, true} {
		batch := wire.Calls{Calls: []wire.Call{k.sending(math.MaxUint64, math.MaxUint64, 1)}}
		if message, _ := batch.MarshalMsg(nil); len(message) > frameOverhead+k.size() {
			t.Errorf("%d bytes are estimated as %d", len(message), k.size())
		}
	}
}

func TestEventsAreReadWhateverTheLineEnds(t *testing.T) {
	var got []Event
	f := follower{yield: func(e Event, err error) bool { got = append(got, e); return err == nil }}
	f.read(strings.NewReader("id: 4\n\n: hello\n\nevent: gap\ndata: {}\n\n"+
		"id: 9\r\nevent:deadlock\r\ndata: {\"id\":\r\ndata: \"9\"}\r\n\r\nid: 10\nevent: deadlock\ndata: {"), func() {})
	if len(got) != 2 || !got[0].Gap || got[1].Deadlock.ID != "9" || f.last != "9" {
		t.Fatalf("got %+v, resuming after %s", got, f.last)
	}
}

func TestCallsAreHeldBackOnlyWhileWokenCallersHaveYetToRun(t *testing.T) {
	var g gathering
	if g.woken(); g.resumed() || g.holdsBack(1) {
		t.Error("a caller on its own was held back, or woke the writer for nothing")
	}
	g.woken()
	g.woken()
	g.since = time.Now().Add(time.Hour) // so that a slow machine is no slow caller
	if g.resumed() || !g.holdsBack(1) || !g.resumed() {
		t.Error("the first caller's call did not wait for the last caller")
	}
	g.woken()
	g.since = time.Now().Add(-2 * gatherWithin)
	if g.holdsBack(1) {
		t.Error("a slow caller held back the others' calls")
	}
}
