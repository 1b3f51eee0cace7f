package wire

import "testing"

func TestTheConflictRule(t *testing.T) {
	for _, c := range []struct {
		a, b                      Mode
		conflicts, queues, covers bool
	}{
		{Shared, Shared, false, false, true},
		{Shared, Exclusive, true, true, false},
		{Shared, Permit, true, true, false},
		{Exclusive, Shared, true, true, true},
		{Exclusive, Exclusive, true, true, true},
		{Exclusive, Permit, true, true, false},
		{Permit, Shared, true, true, false},
		{Permit, Exclusive, true, true, false},
		{Permit, Permit, false, true, true},
	} {
		if got := c.a.ConflictsWith(c.b); got != c.conflicts {
			t.Errorf("%v conflicts with %v: %v", c.a, c.b, got)
		}
		if got := c.a.QueuesBehind(c.b); got != c.queues {
			t.Errorf("%v queues behind %v: %v", c.a, c.b, got)
		}
		if got := c.a.Covers(c.b); got != c.covers {
			t.Errorf("%v covers %v: %v", c.a, c.b, got)
		}
		if None.Covers(c.a) || !c.a.Covers(None) {
			t.Errorf("%v is not more than none", c.a)
		}
	}
	two, three := Claim{Mode: Permit, Count: 2}, Claim{Mode: Permit, Count: 3}
	if two.Covers(three) || !three.Covers(two) {
		t.Error("more permits cover fewer, and not the other way")
	}
}
