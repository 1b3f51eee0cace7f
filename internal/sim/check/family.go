package check

import "slices"

// Lineage is a session's ancestors, from its parent upwards.
type Lineage []string

func (l Lineage) has(name string) bool { return slices.Contains(l, name) }

// permitTree counts the permits that holders use. A session and its descendants
// together use the larger of its own count and the sum of what its children use.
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

func (t permitTree) inUse() uint32 { return t.usedBy("") }

func (t permitTree) usedBy(name string) uint32 {
	var byChildren uint32
	for child, parent := range t.parent {
		if parent == name {
			byChildren += t.usedBy(child)
		}
	}
	return max(t.own[name], byChildren)
}
