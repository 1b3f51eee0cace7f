package lockorder

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Limits of what Kinds remembers. At either, it forgets those and learns them again.
const (
	maxTemplateBytes = 1 << 20
	maxGroupBytes    = 2 << 20
	entryBytes       = 200 // that a template or a group's member costs besides its text
)

// bare is the kind of keys that have nothing in common, such as "ann" and "7".
const bare = "*"

// Kinds tells which keys are of one kind. A kind is a key with a star for each part that
// varies. Ids vary from the start. Other words vary once enough keys have differed in them.
//
// The zero value has learned nothing. Even Of must not be called concurrently.
type Kinds struct {
	// Wary is the least number of texts that show a plain word to vary.
	Wary int
	// strict has it learn only what is proven, where otherwise it would guess.
	strict bool

	templates     []template
	templateBytes int
	shared        templateTree
	bySite        map[string]*templateTree
	version       uint64 // rises when some key's kind changes

	groups     map[uint64][]string // masked keys, by what they have in common
	groupBytes int

	scratch []byte
}

// Of returns the kind of a key that is locked at a site, which may be empty.
func (k *Kinds) Of(site, key string) string { return string(k.of(site, key)) }

// Version rises whenever the kind of some key may have changed.
func (k *Kinds) Version() uint64 { return k.version }

// Beside is Of for a lock that a session had together with another. For a bare word
// with no site, its partner is the only clue.
func (k *Kinds) Beside(l, partner Lock) string {
	if isBareAndSiteless(l) && k.variesBeside(k.besideSite(partner), Mask(l.Key)) {
		return bare
	}
	return k.Of(l.Site, l.Key)
}

func isBareAndSiteless(l Lock) bool { return l.Site == "" && !bool(cutterOf(l.Key)) }

func (k *Kinds) besideSite(partner Lock) string { return besideWords + k.Of(partner.Site, partner.Key) }

func (k *Kinds) variesBeside(besideSite, key string) bool {
	return !endsInNamedID(key) && k.bySite[besideSite].find([]byte(key)) != ""
}

// of is Of without allocation. The result lasts until the next call.
func (k *Kinds) of(site, key string) []byte {
	k.scratch = appendMasked(k.scratch[:0], key)
	kind := k.match(site, k.scratch)
	if kept := fileKind(k.scratch); kind == "" && kept > 0 {
		replaced := k.scratch[kept]
		k.scratch[kept] = '*'
		kind = k.matchFile(site, k.scratch[:kept+1])
		k.scratch[kept] = replaced
	}
	if kind != "" {
		k.scratch = append(k.scratch[:0], kind...)
	}
	return k.scratch
}

// matchFile returns the kind of the files under some root, such as "src/*", or "".
func (k *Kinds) matchFile(site string, files []byte) string {
	if k.strict {
		return k.bySite[fileRoots].find(files)
	}
	return cmp.Or(k.match(site, files), string(files))
}

// match returns the kind of the template that fits a masked key, or "".
func (k *Kinds) match(site string, key []byte) string {
	if len(k.templates) == 0 || len(key) == 0 {
		return ""
	}
	c := cutterOf(key)
	kind := k.bySite[site].match(c, key, 0)
	if kind == "" && site == "" && !endsInNamedID(key) {
		kind = k.bySite[plainWords].match(c, key, 0)
	}
	if kind == "" || kind == bare && k.strict {
		kind = cmp.Or(k.shared.match(c, key, 0), kind)
	}
	return kind
}

// Learn takes two keys that one session had together. Either may be empty.
func (k *Kinds) Learn(a, b Lock) { k.learnPair(a, b, false) }

// learnPair is Learn, and is told whether the keys are in no cycle so far.
func (k *Kinds) learnPair(a, b Lock, harmless bool) {
	k.learn(k.sight(a, b, harmless))
	k.learn(k.sight(b, a, harmless))
}

func (k *Kinds) sight(l, partner Lock, harmless bool) sighting {
	s := sighting{key: Mask(l.Key), partner: Mask(partner.Key), site: l.Site, strict: k.strict, harmless: harmless}
	// A site that locks both is a loop or a wrapper, and may be handed any key.
	s.builds = l.Site != partner.Site && isCode(l.Site)
	if isBareAndSiteless(l) && partner.Key != "" && !k.strict {
		s.beside = k.besideSite(partner)
	}
	if kept := fileKind([]byte(s.key)); kept > 0 && !k.isKnown(s.site, s.key) {
		s.files = s.key[:kept] + "*"
		if !k.strict {
			s.key = s.files
		}
	}
	return s
}

func (k *Kinds) learn(s sighting) {
	switch {
	case s.key == "", k.isKnown(s.site, s.key):
	case s.beside != "" && k.variesBeside(s.beside, s.key):
	case s.files != "" && k.bySite[fileRoots].find([]byte(s.files)) != "":
	default:
		k.join(s)
	}
}

// isKnown reports whether a template fits a masked key, other than one that is that key.
func (k *Kinds) isKnown(site, key string) bool {
	kind := k.match(site, []byte(key))
	return kind != "" && kind != key
}

// join puts a key in each of its groups. The first that is then full becomes a template.
func (k *Kinds) join(s sighting) {
	if k.groups == nil || k.groupBytes > maxGroupBytes {
		k.groups, k.groupBytes = map[uint64][]string{}, 0
	}
	for _, g := range s.groups() {
		id := xxhash.Sum64String(g.common)
		members := k.groups[id]
		if slices.Contains(members, s.key) {
			continue
		}
		need := g.need
		if !g.numbered {
			need = max(need, k.Wary)
		}
		if !g.numbered && slices.Contains(members, s.partner) {
			need++ // keys that are held together are often of two kinds
		}
		members = append(members, s.key)
		if len(members) >= need {
			members = slices.DeleteFunc(members, func(key string) bool { return k.isKnown(s.site, key) })
		}
		if len(members) < need {
			k.setGroup(id, members)
			continue
		}
		t := g.template(members)
		k.setGroup(id, nil)
		k.add(t)
		if g.kind == "" && !t.Open {
			s.key, s.files = t.Kind, ""
			k.learn(s) // a second part may vary too
		}
		return
	}
}

// setGroup counts the bytes of a member as it joins, and takes none off as one leaves.
func (k *Kinds) setGroup(id uint64, members []string) {
	if len(members) == 0 {
		delete(k.groups, id)
		return
	}
	k.groups[id] = members
	k.groupBytes += entryBytes + len(members[len(members)-1])
}

func (k *Kinds) add(t template) {
	if k.templateBytes > maxTemplateBytes {
		k.templates, k.templateBytes, k.shared, k.bySite = nil, 0, templateTree{}, nil
	}
	tree := &k.shared
	if !t.Shared {
		if k.bySite == nil {
			k.bySite = map[string]*templateTree{}
		}
		if k.bySite[t.Site] == nil {
			k.bySite[t.Site] = new(templateTree)
		}
		tree = k.bySite[t.Site]
	}
	tree.add(t)
	k.templates = append(k.templates, t)
	k.templateBytes += entryBytes*len(split(t.Kind)) + len(t.Kind) + len(t.Site)
	k.version++
}

// templateTree finds the template that fits a key, part by part.
type templateTree struct {
	next map[string]*templateTree // by part
	kind string                   // of the template that ends here
	open string                   // of the one that takes any further parts
}

func (tree *templateTree) add(t template) {
	ps := split(t.Kind)
	if t.Open {
		ps = ps[:len(ps)-1]
	}
	for _, p := range ps {
		if tree.next == nil {
			tree.next = map[string]*templateTree{}
		}
		name := p.separator + p.word
		if tree.next[name] == nil {
			tree.next[name] = new(templateTree)
		}
		tree = tree.next[name]
	}
	if t.Open {
		tree.open = t.Kind
	} else {
		tree.kind = t.Kind
	}
}

func (tree *templateTree) find(key []byte) string { return tree.match(cutterOf(key), key, 0) }

// match prefers the most general template, so that kinds merge and do not split. A lone
// star fits only keys without a major separator.
func (tree *templateTree) match(c cutter, rest []byte, depth int) string {
	switch {
	case tree == nil:
		return ""
	case len(rest) == 0:
		return tree.kind
	case tree.open != "" && (depth > 0 || !bool(c)):
		return tree.open
	}
	start, end := nextPart(c, rest, depth)
	var room [32]byte
	kind := tree.next[string(append(append(room[:0], rest[:start]...), '*'))].match(c, rest[end:], depth+1)
	if stem := stemLength(rest[start:end]); kind == "" && stem > 0 {
		kind = tree.next[string(append(append(room[:0], rest[:start+stem]...), '*'))].match(c, rest[end:], depth+1)
	}
	if kind == "" && string(rest[start:end]) != "*" {
		kind = tree.next[string(rest[:end])].match(c, rest[end:], depth+1)
	}
	return kind
}

// MarshalBinary encodes what has been learned. Equal knowledge gives equal bytes.
func (k *Kinds) MarshalBinary() ([]byte, error) { return new(k.image()).MarshalMsg(nil) }

// UnmarshalBinary replaces what has been learned.
func (k *Kinds) UnmarshalBinary(data []byte) error {
	var image kindsImage
	_, err := image.UnmarshalMsg(data)
	k.restore(image)
	return err
}

func (k *Kinds) image() kindsImage {
	image := kindsImage{Templates: k.templates, GroupBytes: k.groupBytes}
	for _, id := range slices.Sorted(maps.Keys(k.groups)) {
		image.Groups = append(image.Groups, groupImage{id, k.groups[id]})
	}
	return image
}

func (k *Kinds) restore(image kindsImage) {
	*k = Kinds{Wary: k.Wary, strict: k.strict, groups: map[uint64][]string{}, groupBytes: image.GroupBytes}
	for _, t := range image.Templates {
		k.add(t)
	}
	for _, g := range image.Groups {
		k.groups[g.ID] = g.Members
	}
}
