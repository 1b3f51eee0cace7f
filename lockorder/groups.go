package lockorder

import (
	"slices"
	"strconv"
)

// sighting is a masked key that Kinds learns from.
type sighting struct {
	key     string
	partner string // the key that it was held with
	site    string
	builds  bool // the site is a line of code that can be trusted to build its keys in one way
}

// group is keys that have something in common, and are of one kind if there are enough.
type group struct {
	common   string
	need     int
	numbered bool // they differ only in the numbers of words such as "s3"
	whole    bool // they need have nothing in common
	// A bold guess holds only at the site that led to it.
	shared bool
	site   string
}

// plainWords stands for the site of guesses about keys that have no site and end in no id.
const plainWords = "\n"

// groups lists the groups of a key, the safest guess first.
func (s sighting) groups() []group {
	ps := split(s.key)
	var groups []group
	everywhere := func(common string, need int) {
		groups = append(groups, group{common: common, need: need, shared: true})
	}
	here := func(common string, need int) {
		groups = append(groups, group{common: common + "\x00" + s.site, need: need, site: s.site})
	}
	if common, need := numberedGroup(ps); need > 0 {
		groups = append(groups, group{common: "number " + common, need: need, shared: true, numbered: true})
	}
	for i, p := range slices.Backward(ps) {
		hole, last := strconv.Itoa(i)+" "+ps.without(i), i == len(ps)-1
		switch names := ps.namesID(i); {
		case p.word == "*" || len(ps) == 1:
		case names && last: // sku/abc-*
			here(hole, 8)
		case names && s.builds: // cart/ann/*
			here(hole, 8)
		case names && i > 0:
			here(hole, 256)
		case names: // account/*
		case i == 0: // ann/cart
			here(hole, 8)
		case last && ps[i-1].word == "*": // order/*/items
			everywhere(hole, 8)
		case last: // account/ann
			everywhere(hole, 2)
		case s.builds: // user/ann/cart
			everywhere(hole+"\x00"+s.site, 2)
			fallthrough
		default:
			everywhere(hole, 4)
		}
	}
	if g := s.looseGroup(ps); g.need > 0 {
		groups = append(groups, g)
	}
	return groups
}

// numberedGroup is for keys such as "shard1/row" and "shard2/row". It needs 0 if the
// key has no such word.
func numberedGroup(ps parts) (common string, need int) {
	starred := slices.Clone(ps)
	for i, p := range ps {
		stem := stemLength(p.word)
		if stem == 0 {
			continue
		}
		starred[i].word, need = p.word[:stem]+"*", max(need, 2)
		if stem < minStem {
			need = 3
		}
	}
	return starred.String(), need
}

// looseGroup is for keys that differ in many parts at once: paths, slugs and bare words.
// It needs 0 if the key is none of those.
func (s sighting) looseGroup(ps parts) group {
	g := group{site: s.site, whole: !bool(cutterOf(s.key))}
	if s.site == "" {
		g.site = plainWords
	}
	switch {
	case ps.namesAnID(), endsInNamedID(s.key):
	case g.whole && s.builds && len(ps) == 1: // ann
		g.need = 2
	case g.whole && s.builds: // how-to-cook
		g.need = 4
	case g.whole && len(ps) < 3:
		g.need = 16
	case s.builds && len(ps) > 1: // home/ann/notes
		g.need = 2
	case len(ps) > 2:
		g.need = 8
	}
	g.common = "loose\x00" + g.site
	if !g.whole {
		g.common += "\x00" + ps[0].separator + ps[0].word
	}
	return g
}

func (g group) template(members []string) template {
	t := template{Kind: "*", Open: true}
	if !g.whole {
		t = generalize(members)
	}
	t.Shared, t.Site = g.shared, g.site
	return t
}
