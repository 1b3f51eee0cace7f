package check

import "slices"

// Lineage is a session's ancestors, from its parent upwards.
type Lineage []string

func (l Lineage) has(name string) bool { return slices.Contains(l, name) }

// permitTree counts the permits that holders use. A parent shares its own with its
// children, so the count is the most that they hold if no parent counts together with
// a child of its own.
type permitTree struct {
	parent map[string]string // "" for a root
	own    map[string]uint32
}

func newPermitTree() permitTree { return permitTree{map[string]string{}, map[string]uint32{}} }

func (t permitTree) add(holder string, ancestors Lineage, count uint32) {
	t.own[holder] += count
	for _, parent := range ancestors {
		t.parent[holder], holder = parent, parent
	}
	if _, known := t.parent[holder]; !known {
		t.parent[holder] = ""
	}
}

func (t permitTree) inUse() uint32 {
	byRoots, _ := t.usedBelow("")
	return byRoots
}

func (t permitTree) usedBelow(name string) (byChildren, byGrandchildren uint32) {
	for child, parent := range t.parent {
		if parent == name {
			without, skipping := t.usedBelow(child)
			byChildren += max(t.own[child]+skipping, without)
			byGrandchildren += without
		}
	}
	return byChildren, byGrandchildren
}
