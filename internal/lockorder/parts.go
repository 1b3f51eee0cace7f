package lockorder

import (
	"slices"
	"strings"
)

// maxParts bounds the work on one key. The last part takes all that is left.
const maxParts = 8

// A key is cut into parts, each a word with the separators before it: "user", "/ann",
// "/cart". Minor separators cut only a key that has no major one.
func isMajor(c byte) bool {
	return c == '/' || c == ':' || c == '|' || c == '#' || c == '\\' || c == '=' || c == ',' || c == ' '
}

func isMinor(c byte) bool { return c == '-' || c == '_' || c == '.' }

type text interface{ string | []byte }

// cutter cuts one key into parts. It is true if the key has a major separator.
type cutter bool

func cutterOf[T text](key T) cutter {
	for i := range len(key) {
		if isMajor(key[i]) {
			return true
		}
	}
	return false
}

func (c cutter) separates(b byte) bool {
	if c {
		return isMajor(b)
	}
	return isMinor(b)
}

// nextPart returns where the word of the first part of rest starts and ends. It is
// given how many parts came before.
func nextPart[T text](c cutter, rest T, before int) (start, end int) {
	for start < len(rest) && c.separates(rest[start]) {
		start++
	}
	if before == maxParts-1 {
		return start, len(rest)
	}
	for end = start; end < len(rest) && !c.separates(rest[end]); {
		end++
	}
	return start, end
}

// part is one part of a masked key.
type part struct{ separator, word string }

type parts []part

func split(key string) (ps parts) {
	for c := cutterOf(key); key != ""; {
		start, end := nextPart(c, key, len(ps))
		ps, key = append(ps, part{key[:start], key[start:end]}), key[end:]
	}
	return ps
}

func (ps parts) String() string {
	var b strings.Builder
	for _, p := range ps {
		b.WriteString(p.separator)
		b.WriteString(p.word)
	}
	return b.String()
}

// without returns the key with a star for one part.
func (ps parts) without(i int) string {
	holed := slices.Clone(ps)
	holed[i].word = "*"
	return holed.String()
}

// namesID reports whether a part says what an id is of, as "account" does in
// "account/*" and in "account-*". Such a word seldom varies.
func (ps parts) namesID(i int) bool {
	word := ps[i].word
	if i+1 < len(ps) && ps[i+1].word == "*" && word != "*" {
		return isMajor(ps[i+1].separator[0]) || word != strings.ToUpper(word)
	}
	stem := strings.TrimRight(word, "-_.*")
	return strings.HasSuffix(word, "*") && len(stem) >= minStem && leading(stem, isLetter) == len(stem) && stem != strings.ToUpper(stem)
}

func (ps parts) namesAnID() bool {
	for i := range ps {
		if ps.namesID(i) {
			return true
		}
	}
	return false
}

// endsInNamedID is a quick guess at namesAnID, for a masked key.
func endsInNamedID[T text](key T) bool {
	n := len(key)
	return n > 2 && key[n-1] == '*' && (key[n-2] >= 'a' || key[n-3] >= 'a')
}

// stemLength returns how much of a word such as "s3" comes before its number, or 0 if it
// ends in none.
func stemLength[T text](word T) int {
	n := len(word)
	for n > 0 && isDigit(word[n-1]) {
		n--
	}
	if n == len(word) {
		return 0
	}
	return n
}

// generalize returns the template that keeps what some masked keys have in common.
func generalize(keys []string) template {
	common, open := split(keys[0]), false
	for _, key := range keys[1:] {
		other := split(key)
		aligned := slices.EqualFunc(common, other, func(a, b part) bool { return a.separator == b.separator })
		if open || !aligned {
			same := 0
			for same < min(len(common), len(other))-1 && common[same] == other[same] {
				same++
			}
			common, open = append(common[:same], part{common[same].separator, "*"}), true
			continue
		}
		for i := range common {
			common[i].word = commonWord(common[i].word, other[i].word)
		}
	}
	return template{Kind: common.String(), Open: open}
}

func commonWord(a, b string) string {
	const numbers = "0123456789*"
	switch stem := strings.TrimRight(a, numbers); {
	case a == b:
		return a
	case stem != a && stem != b && stem == strings.TrimRight(b, numbers):
		return stem + "*"
	}
	return "*"
}

// fileKind returns how much of a masked key stays if it ends in a file's name, or 0. The
// folders on the way are no kinds, so only what comes before the first separator stays.
func fileKind(key []byte) int {
	const maxExtension = 5
	dot := len(key) - 1
	for dot > 0 && len(key)-dot <= maxExtension && (isAlphanumeric(key[dot]) || key[dot] == '*') {
		dot--
	}
	if dot <= 0 || key[dot] != '.' || dot == len(key)-1 || string(key[dot:]) == ".lock" {
		return 0
	}
	for dot >= 0 && !isMajor(key[dot]) {
		dot--
	}
	if dot < 0 || key[dot] != '/' && key[dot] != '\\' {
		return 0
	}
	return slices.IndexFunc(key, isMajor) + 1
}
