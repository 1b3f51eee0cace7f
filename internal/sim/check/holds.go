package check

import (
	"fmt"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// Hold is a stretch of time in which a client was entitled to count on a key.
// A change of mode or count ends one Hold and begins another.
type Hold struct {
	Holder string
	wire.Claim
	Fence wire.Fence
	Asked time.Duration // when the call that it answers was first sent
	From  time.Duration // when the grant was announced
	// To is when the client began to give it up, or its lease ran out. A grant
	// that came too late to be of use has To before From.
	To time.Duration
	// Kept marks an earlier hold that goes on, downgraded or with a raised fence:
	// no new grant.
	Kept bool
	// AtLeastUntil is the time before which nobody else may have the key, whatever To is.
	AtLeastUntil time.Duration

	// Ancestors are those that the holder may still have had at the grant, and Family
	// names the session at the top of all that it ever had, or else the holder.
	Ancestors Lineage
	Family    string
	// Borrowed tells that an ancestor may have held the key at the grant. Limit is then
	// the widest that anyone has given, since a loan takes nothing from the pool.
	Borrowed bool
}

func (h *Hold) String() string {
	return fmt.Sprintf("%s's hold of %s (%s, fence %d, %v to %v)", h.Holder, h.Key, strength(h.Claim), h.Fence, h.From, h.To)
}

func strength(c wire.Claim) string {
	if c.Mode == wire.Permit {
		return fmt.Sprintf("%d of %d", c.Count, c.Limit)
	}
	return c.Mode.String()
}

func (h *Hold) heldAt(t time.Duration) bool { return h.From <= t && t < h.To }

// lentTo reports whether other may have been borrowed from h. That works only
// downwards: a descendant's hold blocks its ancestor as a stranger's does.
func (h *Hold) lentTo(other *Hold) bool {
	return other.Ancestors.has(h.Holder) && h.Asked <= other.From
}

// conflict reports whether two claims can never be held together. Permits are
// left to be counted.
func conflict(a, b wire.Claim) bool {
	return (a.Mode != b.Mode || a.Mode == wire.Exclusive) && a.Key == b.Key
}

// contend reports whether two claims can be in each other's way.
func contend(a, b wire.Claim) bool {
	return (a.Mode != wire.Shared || b.Mode != wire.Shared) && a.Key == b.Key
}

// Exclusion checks that conflicting holds never overlap, unless one is borrowed from
// the other.
func Exclusion(holds []*Hold) error {
	for _, a := range holds {
		for _, b := range holds {
			if a.heldAt(b.From) && b.heldAt(b.From) && a.Holder != b.Holder && conflict(a.Claim, b.Claim) && !a.lentTo(b) && !b.lentTo(a) {
				return Broken(RuleExclusion, "%v overlaps %v", b, a)
			}
		}
	}
	return nil
}

// PoolLimits checks that a grant of permits kept to its own limit, counting the
// holds that were there before it was asked for. Grants that raced may have been
// made in any order, so together they are held to the widest of their limits.
func PoolLimits(holds []*Hold) error {
	for _, grant := range holds {
		if grant.Mode != wire.Permit || grant.Kept || !grant.heldAt(grant.From) {
			continue
		}
		older, all, widest := newPermitTree(), newPermitTree(), uint32(0)
		for _, h := range holds {
			if h.Mode != wire.Permit || h.Key != grant.Key || !h.heldAt(grant.From) || h.Holder == grant.Holder && h != grant {
				continue
			}
			widest = max(widest, h.Limit)
			all.add(h.Holder, h.Ancestors, h.Count)
			if h.From < grant.Asked || h == grant {
				older.add(h.Holder, h.Ancestors, h.Count)
			}
		}
		if older.inUse() > grant.Limit || all.inUse() > widest {
			return Broken(RulePoolLimit, "%d permits were out with %v", all.inUse(), grant)
		}
	}
	return nil
}

// Fencing checks that a grant's fence is greater than that of every earlier
// conflicting grant, and fits a JSON number. A borrowed hold has its lender's fence,
// so it may equal one that the family has had. The fences that one session is given
// for one key never fall. Each session's holds must be in the order of their grants.
func Fencing(holds []*Hold) error {
	for i, b := range holds {
		if b.Fence == 0 || b.Fence >= 1<<53 {
			return Broken(RuleFencing, "%v has a fence out of range", b)
		}
		for j, a := range holds {
			if a.Key != b.Key || a.Fence < b.Fence {
				continue
			}
			if a.Holder == b.Holder && j < i && a.Fence > b.Fence {
				return Broken(RuleFencing, "the fence fell from %v to %v", a, b)
			}
			// An answer can be slow, so a is known to be the earlier grant only
			// if it came before b was asked for, or before b was really held.
			// A lender and its borrower hold together, so only the first will do.
			together := a.lentTo(b) || b.lentTo(a)
			earlier := a.From < b.Asked || a.From < b.From && b.heldAt(b.From) && !together
			sameLoan := b.Borrowed && a.Family == b.Family && a.Fence == b.Fence
			if earlier && !b.Kept && !sameLoan && conflict(a.Claim, b.Claim) {
				return Broken(RuleFencing, "%v came after %v", b, a)
			}
		}
	}
	return nil
}
