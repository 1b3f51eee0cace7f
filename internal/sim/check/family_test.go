package check

import (
	"testing"

	"github.com/lockd/lockd/api/wire"
)

// borrowed makes h a hold of a descendant of "p".
func borrowed(h *Hold, ancestors ...string) *Hold {
	h.Ancestors, h.Family, h.Borrowed = ancestors, "p", true
	return h
}

func TestHoldsOfFamilies(t *testing.T) {
	x, one := exclusive("k"), permits(1, 2)
	lender := hold("p", x, 5, 0, 1, 20)
	child := borrowed(hold("c", x, 5, 2, 3, 9), "p")
	permit := func(holder string) *Hold { return borrowed(hold(holder, one, 5, 2, 3, 9), "p") }
	pool := []*Hold{hold("p", one, 5, 0, 1, 20), hold("stranger", one, 6, 0, 1, 20), permit("c")}
	unlent := hold("c", x, 5, 21, 22, 29)
	unlent.Ancestors, unlent.Family = Lineage{"p"}, "p"

	expect(t, map[string]outcome{
		"child beside its parent":        {Exclusion([]*Hold{lender, child}), ""},
		"grandchild":                     {Exclusion([]*Hold{lender, child, borrowed(hold("g", x, 5, 4, 5, 6), "c", "p")}), ""},
		"lender whose answer was slow":   {Exclusion([]*Hold{hold("p", x, 5, 0, 4, 20), child}), ""},
		"parent let in beside its child": {Exclusion([]*Hold{child, hold("p", x, 6, 4, 5, 20)}), RuleExclusion},
		"siblings side by side":          {Exclusion([]*Hold{lender, child, borrowed(hold("d", x, 5, 4, 5, 9), "p")}), RuleExclusion},
		"background work":                {Exclusion([]*Hold{lender, hold("b", x, 5, 2, 3, 9)}), RuleExclusion},
		"stranger after the lender":      {Exclusion([]*Hold{hold("p", x, 5, 0, 1, 4), child, hold("b", x, 6, 2, 5, 9)}), RuleExclusion},

		"borrowed permit":         {PoolLimits(pool), ""},
		"one permit lent twice":   {PoolLimits(append(pool[:3:3], permit("d"))), RulePoolLimit},
		"second child from pool":  {PoolLimits([]*Hold{pool[0], permit("c"), permit("d")}), ""},
		"permit lent on":          {PoolLimits(append(pool[:3:3], borrowed(hold("g", one, 5, 4, 5, 6), "c", "p"))), RulePoolLimit},
		"siblings in turn":        {Fencing([]*Hold{child, borrowed(hold("d", x, 5, 10, 11, 12), "p")}), ""},
		"below a sibling's fence": {Fencing([]*Hold{child, borrowed(hold("d", x, 4, 10, 11, 12), "p")}), RuleFencing},
		"old fence with no loan":  {Fencing([]*Hold{child, unlent}), RuleFencing},
		"a stranger's fence":      {Fencing([]*Hold{hold("b", x, 5, 0, 0, 1), child}), RuleFencing},
		"fence that falls":        {Fencing([]*Hold{hold("a", shared("k"), 82, 0, 1, 2), hold("a", shared("k"), 80, 0, 2, 3)}), RuleFencing},
	})
}

func claims(c ...wire.Claim) []wire.Claim { return c }

// incident makes a cycle of the steps' Via and Blocker.
func incident(final bool, mode wire.Mode, viasAndBlockers ...string) *wire.Incident {
	in := &wire.Incident{Final: final}
	for i := 0; i < len(viasAndBlockers); i += 2 {
		in.Cycle = append(in.Cycle, wire.Step{Via: wire.Via(viasAndBlockers[i]), Blocker: viasAndBlockers[i+1], Mode: mode.String()})
	}
	return in
}

func steps(cycle ...wire.Step) error {
	_, err := Steps(&wire.Incident{Victim: cycle[0].Session, Cycle: cycle})
	return err
}

func TestDeadlocksOfFamilies(t *testing.T) {
	a, b, x := exclusive("a"), exclusive("b"), wire.Exclusive
	rival, under := party("rival", 0, b, a), Lineage{"p"}
	helper := State{rival, {Name: "p", Rank: 1, Holds: claims(a)}, {Name: "c", Rank: 1, Ancestors: under, Wants: claims(b)}}
	borrower := State{rival, helper[1], {Name: "c", Rank: 1, Ancestors: under, Holds: claims(a), Wants: claims(b)}}
	deep := State{party("rival", 0, b, a), {Name: "p", Rank: 1, Holds: claims(exclusive("z"))}, borrower[2], {Name: "bystander", Wants: claims(exclusive("z"))}}
	reentry := State{helper[1], {Name: "c", Ancestors: under, Wants: claims(a)}}
	siblings := State{{Name: "p"}, borrower[2], {Name: "d", Rank: 1, Ancestors: under, Holds: claims(b), Wants: claims(a)}}
	call := State{{Name: "p", Holds: claims(a), Callees: []string{"callee"}}, {Name: "callee", Rank: 1, Wants: claims(a)}}
	one := permits(1, 2)
	pool := State{
		{Name: "p", Holds: claims(one), Callees: []string{"callee"}}, {Name: "callee", Wants: claims(one)},
		{Name: "q", Holds: claims(one), Callees: []string{"other"}}, {Name: "other", Wants: claims(one)},
	}
	third := State{
		{Name: "p", Holds: claims(one)}, {Name: "c", Ancestors: under, Holds: claims(one)},
		{Name: "g", Ancestors: Lineage{"c", "p"}, Wants: claims(permits(1, 1))},
	}
	loan := State{{Name: "p", Holds: claims(permits(1, 1))}, {Name: "c", Ancestors: under, Wants: claims(permits(1, 1))}}

	expect(t, map[string]outcome{
		"cycle through a child":      {helper.Cycle([]string{"p", "c", "rival"}), ""},
		"cycle through a call":       {call.Cycle([]string{"p", "callee"}), ""},
		"re-entry as a cycle":        {reentry.Cycle([]string{"p", "c"}), RuleNoPhantoms},
		"loan of a permit":           {loan.Cycle([]string{"p", "c"}), RuleNoPhantoms},
		"nested deadlock left":       {helper.Freed(nil), RuleNoMisses},
		"permit that is not lent on": {third.Freed(nil), RuleNoMisses},
		"pool that is still in use":  {append(third[:3:3], Party{Name: "busy", Holds: claims(one)}).Freed(nil), ""},
		"loan at one cut":            {borrower.Exclusion(), ""},
		"siblings at one cut":        {State{borrower[2], {Name: "d", Ancestors: under, Holds: claims(a)}}.Exclusion(), RuleExclusion},
		"the holder is the victim":   {helper.Victims([]string{"p"}), ""},
		"victim that only waits":     {helper.Victims([]string{"c"}), RuleVictims},
		"victim that only borrowed":  {borrower.Victims([]string{"c"}), RuleVictims},
		"victim that lent":           {borrower.Victims([]string{"p"}), ""},
		"the deepest":                {deep.Victims([]string{"c"}), ""},
		"not the deepest":            {deep.Victims([]string{"p"}), RuleVictims},
		"parent and child":           {borrower.Victims([]string{"p", "c"}), RuleNoMisses},
		"older than the family":      {helper.Victims([]string{"rival"}), RuleNoMisses},
		"one of two siblings":        {siblings.Victims([]string{"c"}), ""},
		"the only holder":            {call.Victims([]string{"p"}), ""},
		"callee that only waits":     {call.Victims([]string{"callee"}), RuleVictims},

		"entered by a hold":      {steps(wire.Step{Session: "p", Blocker: "c", Via: wire.ViaChild}, wire.Step{Session: "c", Blocker: "p"}), ""},
		"entered as a child":     {steps(wire.Step{Session: "c", Blocker: "p"}, wire.Step{Session: "p", Blocker: "c", Via: wire.ViaChild}), RuleVictims},
		"uncertain step":         {steps(wire.Step{Session: "p", Blocker: "c", Via: wire.ViaAwait, Uncertain: true}, wire.Step{Session: "c", Blocker: "p"}), RuleNoPhantoms},
		"steps that do not meet": {steps(wire.Step{Session: "p", Blocker: "c"}, wire.Step{Session: "d", Blocker: "p"}), RuleNoPhantoms},

		"final call":              {call.Final(incident(true, x, "call", "callee", "", "p")), ""},
		"final call that reruns":  {call.Final(incident(false, x, "call", "callee", "", "p")), RuleFinal},
		"two chains":              {helper.Final(incident(false, x, "child", "c", "", "rival", "", "p")), ""},
		"two chains called final": {helper.Final(incident(true, x, "child", "c", "", "rival", "", "p")), RuleFinal},
		"siblings called final":   {siblings.Final(incident(true, x, "", "d", "", "c")), RuleFinal},
		"pool that others filled": {pool.Final(incident(true, wire.Permit, "call", "callee", "", "p")), RuleFinal},
	})
}
