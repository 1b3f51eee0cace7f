package check

import "github.com/lockd/lockd/api/wire"

// AtLeast checks that no key went to another while an earlier grant's at_least lasted,
// unless it was borrowed from that grant. Of a pool, it counts only the permits of roots.
func AtLeast(holds []*Hold) error {
	for _, b := range holds {
		if b.Kept || !b.heldAt(b.From) {
			continue
		}
		permits, widest, lingers := map[string]uint32{}, b.Limit, false
		for _, a := range holds {
			if a.Key != b.Key || a.From >= b.From || a.Holder == b.Holder || a.lentTo(b) || b.lentTo(a) {
				continue
			}
			promised := b.From < a.AtLeastUntil
			if promised && conflict(a.Claim, b.Claim) {
				return Broken(RuleAtLeast, "%v was granted, though %v lasts until %v", b, a, a.AtLeastUntil)
			}
			if a.Mode == wire.Permit && len(a.Ancestors) == 0 && (promised || a.heldAt(b.From)) {
				permits[a.Holder], widest, lingers = max(permits[a.Holder], a.Count), max(widest, a.Limit), lingers || promised
			}
		}
		total := b.Count
		for _, count := range permits {
			total += count
		}
		if lingers && len(b.Ancestors) == 0 && total > widest {
			return Broken(RuleAtLeast, "%d permits were out with %v, counting those that linger", total, b)
		}
	}
	return nil
}
