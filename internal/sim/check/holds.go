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
	// Kept marks what is left of an earlier hold after a downgrade: no new grant.
	Kept bool
}

func (h *Hold) String() string {
	what := h.Mode.String()
	if h.Mode == wire.Permit {
		what = fmt.Sprintf("%d of %d", h.Count, h.Limit)
	}
	return fmt.Sprintf("%s's hold of %s (%s, fence %d, %v to %v)", h.Holder, h.Key, what, h.Fence, h.From, h.To)
}

func (h *Hold) heldAt(t time.Duration) bool { return h.From <= t && t < h.To }

// conflict reports whether two claims can never be held together. Permits are
// left to be counted.
func conflict(a, b wire.Claim) bool {
	return (a.Mode != b.Mode || a.Mode == wire.Exclusive) && a.Key == b.Key
}

// contend reports whether two claims can be in each other's way.
func contend(a, b wire.Claim) bool {
	return (a.Mode != wire.Shared || b.Mode != wire.Shared) && a.Key == b.Key
}

// Exclusion checks that conflicting holds never overlap.
func Exclusion(holds []*Hold) error {
	for _, a := range holds {
		for _, b := range holds {
			if a.heldAt(b.From) && b.heldAt(b.From) && a.Holder != b.Holder && conflict(a.Claim, b.Claim) {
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
		older, all, widest := grant.Count, grant.Count, grant.Limit
		for _, h := range holds {
			if h.heldAt(grant.From) && h.Mode == wire.Permit && h.Key == grant.Key && h.Holder != grant.Holder {
				all, widest = all+h.Count, max(widest, h.Limit)
				if h.From < grant.Asked {
					older += h.Count
				}
			}
		}
		if older > grant.Limit || all > widest {
			return Broken(RulePoolLimit, "%d permits were out with %v", all, grant)
		}
	}
	return nil
}

// Fencing checks that a grant's fence is greater than that of every earlier
// conflicting grant, and fits a JSON number.
func Fencing(holds []*Hold) error {
	for _, b := range holds {
		if b.Fence == 0 || b.Fence >= 1<<53 {
			return Broken(RuleFencing, "%v has a fence out of range", b)
		}
		for _, a := range holds {
			// An answer can be slow, so a is known to be the earlier grant only
			// if it came before b was asked for, or before b was really held.
			earlier := a.From < b.Asked || a.From < b.From && b.heldAt(b.From)
			if earlier && a.Fence >= b.Fence && !b.Kept && conflict(a.Claim, b.Claim) {
				return Broken(RuleFencing, "%v came after %v", b, a)
			}
		}
	}
	return nil
}
