package check

import (
	"errors"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
)

func shared(key string) wire.Claim    { return wire.Claim{Key: key, Mode: wire.Shared} }
func exclusive(key string) wire.Claim { return wire.Claim{Key: key, Mode: wire.Exclusive} }
func permits(count, limit uint32) wire.Claim {
	return wire.Claim{Key: "pool", Mode: wire.Permit, Count: count, Limit: limit}
}

func hold(holder string, claim wire.Claim, fence wire.Fence, asked, from, to time.Duration) *Hold {
	return &Hold{Holder: holder, Claim: claim, Fence: fence, Asked: asked, From: from, To: to}
}

func request(asker string, claim wire.Claim, asked, placed, granted time.Duration) *Request {
	return &Request{Asker: asker, Claims: []wire.Claim{claim}, Asked: asked, Placed: placed, Left: granted, Granted: granted}
}

func party(name string, rank int, holds, wants wire.Claim) Party {
	return Party{Name: name, Rank: rank, Holds: []wire.Claim{holds}, Wants: []wire.Claim{wants}}
}

func TestEachCheckTellsGoodFromBad(t *testing.T) {
	x, s := exclusive("k"), shared("k")
	ring := State{
		party("a", 0, exclusive("1"), exclusive("2")),
		party("b", 1, exclusive("2"), exclusive("1")),
		party("bystander", 2, exclusive("3"), shared("1")),
	}
	pool := State{party("a", 0, permits(1, 3), permits(2, 3)), party("b", 1, permits(1, 3), permits(2, 3))}
	fullPool := append(State{party("c", 2, permits(1, 3), permits(2, 3))}, pool...)
	busyPool := append(State{{Name: "c", Holds: []wire.Claim{permits(1, 3)}}}, pool...)
	queue := State{party("a", 0, s, exclusive("2")), party("b", 1, exclusive("3"), x), party("c", 2, exclusive("2"), s)}
	queue[2].Ticket.Time = 1
	outside := State{{Name: "a", Holds: []wire.Claim{x}, Behind: []string{"b"}}, {Name: "b", Wants: []wire.Claim{s}}}

	expect(t, map[string]outcome{
		"writers in turn":          {Exclusion([]*Hold{hold("a", x, 1, 0, 1, 5), hold("b", x, 2, 0, 5, 9)}), ""},
		"readers together":         {Exclusion([]*Hold{hold("a", s, 1, 0, 1, 5), hold("b", s, 2, 0, 2, 9)}), ""},
		"reader beside a writer":   {Exclusion([]*Hold{hold("a", x, 1, 0, 1, 5), hold("b", s, 2, 0, 4, 9)}), RuleExclusion},
		"slow answer, old fence":   {Fencing([]*Hold{hold("a", x, 2, 0, 3, 9), hold("b", x, 1, 0, 4, 2)}), ""},
		"fence used twice":         {Fencing([]*Hold{hold("a", x, 2, 0, 1, 5), hold("b", s, 2, 0, 6, 9)}), RuleFencing},
		"fence too large":          {Fencing([]*Hold{hold("a", x, 1<<53, 0, 1, 5)}), RuleFencing},
		"pool that was widened":    {PoolLimits([]*Hold{hold("a", permits(2, 2), 1, 0, 1, 9), hold("b", permits(1, 3), 2, 2, 3, 9)}), ""},
		"pool that was narrowed":   {PoolLimits([]*Hold{hold("a", permits(2, 3), 1, 0, 1, 9), hold("b", permits(1, 2), 2, 2, 3, 9)}), RulePoolLimit},
		"race for the last permit": {PoolLimits([]*Hold{hold("a", permits(1, 1), 1, 0, 1, 9), hold("b", permits(1, 1), 2, 0, 1, 9)}), RulePoolLimit},
		"requests that raced":      {Order([]*Request{request("a", x, 0, 2, 9), request("b", x, 1, 3, 5)}), ""},
		"overtaken writer":         {Order([]*Request{request("a", x, 0, 2, 9), request("b", s, 3, 4, 5)}), RuleOrder},
		"endless wait":             {Drained([]*Request{request("a", x, 0, 2, Never)}), RuleDrains},
		"readers at one cut":       {State{party("a", 0, s, x), party("b", 1, s, x)}.Exclusion(), ""},
		"two writers at one cut":   {State{party("a", 0, x, x), party("b", 1, x, x)}.Exclusion(), RuleExclusion},
		"real cycle":               {ring.Cycle([]string{"b", "a"}), ""},
		"cycle through a source":   {outside.Cycle([]string{"b", "a"}), ""},
		"bystander in the cycle":   {ring.Cycle([]string{"bystander", "a"}), RuleNoPhantoms},
		"pool that will drain":     {busyPool.Cycle([]string{"a", "b"}), RuleNoPhantoms},
		"the right victim":         {ring.Victims([]string{"b"}), ""},
		"one victim for a pool":    {fullPool.Victims([]string{"c"}), ""},
		"no victim":                {ring.Freed(nil), RuleNoMisses},
		"victim enough":            {ring.Freed([]string{"b"}), ""},
		"move in a deadlock":       {queue.Move("c"), ""},
		"needless move":            {queue[1:].Move("c"), RuleOrder},
		"needless victim":          {fullPool.Victims([]string{"b", "c"}), RuleNoMisses},
		"most valuable victim":     {ring.Victims([]string{"a"}), RuleNoMisses},
	})
}

// outcome is what a check returned, and the rule that it should find broken, if any.
type outcome struct {
	err  error
	want Rule
}

func expect(t *testing.T, outcomes map[string]outcome) {
	t.Helper()
	for name, c := range outcomes {
		got := &Violation{}
		if errors.As(c.err, &got); got.Rule != c.want {
			t.Errorf("%s: got %v, want a violation of %q", name, c.err, c.want)
		}
	}
}
