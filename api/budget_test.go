package api

import (
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/server"
)

const mib = 1 << 20

// clients shares a budget of 100 MiB, and lists those who are cut off.
type clients struct {
	budget budget
	cut    []string
}

func newClients() *clients {
	return &clients{budget: budget{limit: 100 * mib, log: slog.New(slog.DiscardHandler)}}
}

func (c *clients) holding(name string, bytes int) *share {
	s := &share{budget: &c.budget, cutOff: func() { c.cut = append(c.cut, name) }}
	s.hold(bytes)
	return s
}

func TestWorkWaitsBrieflyForRoomAndIsThenRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClients()
		first := c.holding("first", 0)
		reserve := func(s *share) *wire.Problem { return s.reserve(t.Context(), 1000*mib) }
		admitted := []*wire.Problem{reserve(first), reserve(c.holding("second", 0))}
		time.AfterFunc(roomTimeout/2, first.release)
		admitted = append(admitted, reserve(c.holding("third", 0)))
		if last := reserve(c.holding("last", 0)); slices.ContainsFunc(admitted, func(p *wire.Problem) bool { return p != nil }) || last == nil || last.Code != wire.CodeLimit {
			t.Errorf("got %v and then %v; want only the last refused", admitted, last)
		}
	})
}

func TestAStalledClientMakesRoomAndASlowOneIsSpared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClients()
		slow := c.holding("slow", 25*mib)
		c.holding("stalled", 20*mib)
		time.Sleep(time.Minute)
		slow.progress()
		if p := c.holding("listing", 0).reserve(t.Context(), 10*mib); p != nil || !slices.Equal(c.cut, []string{"stalled"}) {
			t.Errorf("got %v, with %v cut off", p, c.cut)
		}
	})
}

func TestPastTheLimitTheLargestBacklogGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClients()
		c.holding("alone", 150*mib).release()
		small, large := c.holding("small", 10*mib), c.holding("large", 60*mib)
		last := c.holding("last", 40*mib)
		large.hold(70 * mib)
		if !slices.Equal(c.cut, []string{"large"}) || c.budget.used != 50*mib {
			t.Errorf("%v were cut off, leaving %d bytes", c.cut, c.budget.used)
		}
		small.release()
		last.hold(smallBytes)
		if c.budget.used != 0 || c.budget.waiting.Len() != 0 {
			t.Errorf("%d bytes of %d shares are left", c.budget.used, c.budget.waiting.Len())
		}
	})
}

func TestUnreadAnswersCountUntilTheyAreSent(t *testing.T) {
	c := newClients()
	q := newAnswerQueue(&c.budget, nil)
	q.deliver(server.State{}, []wire.Answer{{Released: []string{string(make([]byte, mib))}}})
	queued, taken := c.budget.used, q.take()
	writing := c.budget.used
	q.sent(taken)
	if queued < mib || writing != queued || c.budget.used != 0 {
		t.Errorf("%d bytes were counted when queued, %d while written, and %d after", queued, writing, c.budget.used)
	}
}
