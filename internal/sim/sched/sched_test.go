package sched

import (
	"slices"
	"testing"
	"time"
)

func TestEventsRunInTimeOrderAndTiesInTheOrderScheduled(t *testing.T) {
	s := New(1)
	var ran [][2]int
	for i := range 1000 {
		s.After(s.Between(0, 50), func() { ran = append(ran, [2]int{int(s.Now()), i}) })
	}
	s.Run(50)
	sorted := slices.IsSortedFunc(ran, func(a, b [2]int) int { return slices.Compare(a[:], b[:]) })
	if len(ran) != 1000 || !sorted {
		t.Fatalf("ran %d events, sorted: %v", len(ran), sorted)
	}
}

func TestUntilStopsAtTheConditionOrTheLimit(t *testing.T) {
	s, done := New(1), false
	s.After(time.Minute, func() { done = true })
	if s.Until(time.Second, func() bool { return done }) || s.Now() != time.Second {
		t.Fatalf("ran past the limit, to %v", s.Now())
	}
	if !s.Until(time.Hour, func() bool { return done }) || s.Now() != time.Minute {
		t.Fatalf("ran past the condition, to %v", s.Now())
	}
}

func TestChannelKeepsOrderThroughAHoldAndLosesOnlyASuffix(t *testing.T) {
	s := New(1)
	var c Channel
	var got []int
	send := func(i int) { c.Send(s, s.Skewed(time.Millisecond), func() { got = append(got, i) }) }
	c.Hold()
	for i := range 8 {
		send(i)
	}
	if s.Run(time.Second); len(got) > 0 {
		t.Fatalf("a held channel delivered %v", got)
	}
	c.Break(5)
	send(8)
	c.Resume(s)
	if s.Run(time.Second); !slices.Equal(got, []int{0, 1, 2, 3, 4}) {
		t.Fatalf("delivered %v", got)
	}
}
