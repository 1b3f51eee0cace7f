// Package printable makes text that users chose, such as keys and session
// names, safe to show on a terminal or in a line of a log.
package printable

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text escapes, as Go source would, whatever could move a terminal's cursor,
// start a new line or reorder its neighbours, and bytes that are not UTF-8.
// Everything else stays as it is, so escaping twice changes nothing.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, disruptive) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		piece := s[:size]
		if disruptive(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(piece)
			piece = quoted[1 : len(quoted)-1]
		}
		b.WriteString(piece)
		s = s[size:]
	}
	return b.String()
}

// JSON escapes, in encoded JSON, the same characters as Text. The result
// decodes to the same value.
func JSON(encoded []byte) []byte {
	safe := make([]byte, 0, len(encoded))
	for {
		// An encoder has escaped what lies below DEL, but for its own line ends.
		i := bytes.IndexFunc(encoded, func(r rune) bool { return r >= unicode.MaxASCII && disruptive(r) })
		if i < 0 {
			return append(safe, encoded...)
		}
		r, size := utf8.DecodeRune(encoded[i:])
		safe = fmt.Appendf(append(safe, encoded[:i]...), `\u%04x`, r)
		encoded = encoded[i+size:]
	}
}

func disruptive(r rune) bool {
	if r <= unicode.MaxLatin1 {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
