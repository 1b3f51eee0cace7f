package lockorder

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// wordsToProve is how many words show that a part varies, where nothing else does. Fewer
// may be fixed names, as in "job/backup" and "job/report".
const wordsToProve = 8

// Some templates belong to no line of code. These stand for their sites.
const (
	plainWords  = "\nplain"   // keys that have no site and end in no id
	besideWords = "\nbeside " // those that are held with the kind that follows
	fileRoots   = "\nfiles"   // roots under which files are proven to vary
)

// sighting is a masked key that Kinds learns from.
type sighting struct {
	key      string
	partner  string // the key that it was held with
	site     string
	builds   bool   // the site is a line of code that can be trusted to build its keys in one way
	beside   string // what stands for its site, if it has none but has a partner
	files    string // its root and a star, if it looks like the path of a file
	strict   bool
	harmless bool // it is in no cycle so far
}

// group is keys that have something in common, and are of one kind if there are enough.
type group struct {
	common   string
	need     int
	numbered bool   // they differ only in the numbers of words such as "s3"
	kind     string // theirs, unless that is just what they have in common
	// A bold guess holds only at the site that led to it.
	shared bool
	site   string
}

// everywhere is a group of keys from any site, for all sites.
func everywhere(common string, need int) group {
	return group{common: common, need: need, shared: true}
}

// fromHere is a group of keys from the site of s, for all sites.
func (s sighting) fromHere(common string, need int) group {
	return everywhere(common+"\x00"+s.site, need)
}

// here is a group of keys from the site of s, for that site alone.
func (s sighting) here(common string, need int) group {
	return group{common: common + "\x00" + s.site, need: need, site: s.site}
}

// groups lists the groups of a key, the safest guess first.
func (s sighting) groups() []group {
	if s.files != "" {
		return s.fileGroups()
	}
	ps := split(s.key)
	var groups []group
	if common, need := numberedGroup(ps); need > 0 {
		groups = append(groups, group{common: "number " + common, need: need, shared: true, numbered: true})
	}
	for i := range slices.Backward(ps) {
		groups = append(groups, s.partGroups(ps, i)...)
	}
	return append(groups, s.looseGroups(ps)...)
}

// partGroups is for keys that differ in one part.
func (s sighting) partGroups(ps parts, i int) []group {
	hole, last := strconv.Itoa(i)+" "+ps.without(i), i == len(ps)-1
	inBoth := hasWord(s.partner, ps[i].word)
	switch names := ps.namesID(i); {
	case ps[i].word == "*" || len(ps) == 1:
	case names && (last || s.builds): // sku/abc-*, cart/ann/*
		return []group{s.here(hole, 8)}
	case names && i > 0:
		return []group{s.here(hole, 256)}
	case names: // account/*
	case i == 0 && !strings.ContainsFunc(hole, unicode.IsLetter): // MUG-*, which is loose
	case i == 0 && s.builds && inBoth: // acme/cart, with acme/wallet
		return []group{s.fromHere(hole, 2)}
	case i == 0 && s.builds:
		return []group{s.fromHere(hole, 8)}
	case i == 0 && inBoth:
		return []group{s.here(hole, 4)}
	case i == 0:
		return []group{s.here(hole, 8)}
	case last && ps[i-1].word == "*": // order/*/items
		return s.wordGroups(hole, inBoth, 8, 8)
	case last: // account/ann
		return s.wordGroups(hole, inBoth || s.partnerEndsInID(len(ps)), 2, 2)
	default: // user/ann/cart
		return s.wordGroups(hole, inBoth, 2, 4)
	}
	return nil
}

// partnerEndsInID reports whether the partner has so many parts, and an id as its last.
func (s sighting) partnerEndsInID(count int) bool {
	ps := split(s.partner)
	return len(ps) == count && ps[count-1].word == "*"
}

// wordGroups is for a word that may be a value or a fixed name. It is given how many words
// from one line prove that it varies, and how many from anywhere suggest so.
func (s sighting) wordGroups(hole string, likeID bool, fromLine, suggest int) (groups []group) {
	if s.builds {
		groups = append(groups, s.fromHere(hole, fromLine))
	}
	if likeID { // account/ann, with ledger/ann or ledger/7
		groups = append(groups, everywhere("id "+hole, 2))
	}
	switch {
	case !s.strict:
		groups = append(groups, everywhere(hole, suggest))
	case !s.builds: // lines that each take their own word prove nothing, however many
		groups = append(groups, everywhere(hole, wordsToProve))
	}
	return groups
}

// fileGroups is for the paths of files. The guess is that those under one root are of one
// kind, so it is left to prove that, or to guess that the root varies too.
func (s sighting) fileGroups() []group {
	g := group{common: "files " + s.files, need: wordsToProve, kind: s.files, site: fileRoots}
	switch {
	case s.strict && s.builds:
		g.common, g.need = g.common+"\x00"+s.site, 2
	case s.strict:
	case s.builds && len(s.files) > 2 && strings.HasSuffix(s.files, "/*"):
		g = s.here("roots", 2)
		g.kind = "*/*"
	default:
		return nil
	}
	return []group{g}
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

// looseGroups is for keys that differ in many parts at once: paths, slugs and bare words.
func (s sighting) looseGroups(ps parts) (groups []group) {
	if ps.namesAnID() || endsInNamedID(s.key) {
		return nil
	}
	g := group{site: cmp.Or(s.site, plainWords), need: 8}
	g.common = "loose\x00" + g.site
	if cutterOf(s.key) {
		g.common += "\x00" + ps[0].separator + ps[0].word
		switch {
		case s.builds && len(ps) > 1: // home/ann/notes
			g.need = 2
		case len(ps) <= 2:
			return nil
		case s.strict: // app/user/* and app/shop/* must be proven first
			g.need = 8 * wordsToProve
		}
		return []group{g}
	}
	g.kind = bare
	switch {
	case s.builds && len(ps) == 1: // ann
		g.need = 2
	case s.builds: // how-to-cook
		g.need = 4
	case len(ps) < 3 && s.key != strings.ToUpper(s.key): // more like a fixed name than MUG-RED is
		g.common, g.need = g.common+"\x00short", 16
	}
	if s.beside != "" {
		groups = append(groups, group{common: s.beside, need: 6, kind: bare, site: s.beside})
	}
	if s.harmless && !s.builds { // or a program with many fixed names would seem to have one bug
		return groups
	}
	return append(groups, g)
}

func (g group) template(members []string) template {
	t := template{Kind: g.kind, Open: g.kind == bare}
	if g.kind == "" {
		t = generalize(members)
	}
	t.Shared, t.Site = g.shared, g.site
	return t
}
