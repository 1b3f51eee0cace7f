package journal

import (
	"slices"

	"github.com/lockd/lockd/lockmgr"
)

// Fill reads a copy as a series of Appends, which add all of it to another copy.
// The source may change between two of them, provided that the other copy is
// given those changes too.
type Fill struct {
	source *Copy
	as     CopyID
	texts  []lockmgr.TextID // that are left
	groups []*group         // that are left; slot is the next in the first
	slot   int32
	done   bool

	// A session with many holds takes several records. keys are those that are
	// left of the one before slot, for as long as that slot has this nonce.
	keys  []string
	nonce uint64
}

// maxUnsplitHolds is how many holds a session may have and be sure of one record.
const maxUnsplitHolds = 64

// Fill begins to read c into the copy named as.
func (c *Copy) Fill(as CopyID) *Fill {
	return &Fill{source: c, as: as, texts: c.textIDs(), groups: slices.Clone(c.groups)}
}

// Done reports whether Next has returned the last record.
func (f *Fill) Done() bool { return f.done }

// Next returns a record of about size changes, which it appends to buffer.
func (f *Fill) Next(buffer []lockmgr.Change, size int) Record {
	changes := buffer
	for len(changes) < size {
		switch {
		case len(f.texts) > 0:
			changes = f.appendText(changes)
		case len(f.keys) > 0:
			changes = f.appendHold(changes)
		case len(f.groups) == 0:
			f.done = true
			return f.source.closing(f.as, changes)
		case f.slot == f.groups[0].slots():
			f.groups, f.slot = f.groups[1:], 0
		default:
			changes = f.beginSession(changes)
		}
	}
	return Record{Kind: Append, Copy: f.as, Changes: changes}
}

// appendText appends the next text, unless it has been dropped meanwhile.
func (f *Fill) appendText(changes []lockmgr.Change) []lockmgr.Change {
	text := f.source.texts[f.texts[0]]
	f.texts = f.texts[1:]
	if text == nil {
		return changes
	}
	return append(changes, lockmgr.Change{Kind: lockmgr.TextAdded, Text: text})
}

func (f *Fill) beginSession(changes []lockmgr.Change) []lockmgr.Change {
	g := f.groups[0]
	s := g.at(f.slot)
	f.slot++
	if s.holds.Len() <= maxUnsplitHolds {
		return g.appendSession(changes, s)
	}
	f.keys, f.nonce = make([]string, 0, s.holds.Len()), s.nonce
	for key := range s.holds.All() {
		f.keys = append(f.keys, key)
	}
	return g.appendHeader(changes, s)
}

// appendHold appends the next key's hold as it is now, if there still is one.
func (f *Fill) appendHold(changes []lockmgr.Change) []lockmgr.Change {
	g, key := f.groups[0], f.keys[0]
	f.keys = f.keys[1:]
	s := g.at(f.slot - 1)
	if h := s.holds.Get(key); s.nonce == f.nonce && h != (hold{}) {
		return append(changes, h.change(g.idOf(s), key))
	}
	return changes
}
