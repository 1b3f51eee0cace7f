package printable

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var samples = map[string]string{
	"":                     "",
	`plain "a\b" café 鍵 �`: `plain "a\b" café 鍵 �`,
	"two\r\nlines\tapart":  `two\r\nlines\tapart`,
	"\x1b[2J\x7f\u009b":    `\x1b[2J\x7f\u009b`,
	"abc\u202edef\u2066":   `abc\u202edef\u2066`,
	"a\u2028b\u2029":       `a\u2028b\u2029`,
	"broken \xff\xc3":      `broken \xff\xc3`,
}

func TestTextEscapesOnlyWhatDisrupts(t *testing.T) {
	for in, want := range samples {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestJSONEscapesWithoutChangingTheValue(t *testing.T) {
	got := string(JSON([]byte("[\n\"é\x7f\u009b\u202e\"]")))
	if want := "[\n" + `"é\u007f\u009b\u202e"]`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzText(f *testing.F) {
	for in := range samples {
		f.Add(in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		got := Text(in)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || Text(got) != got {
			t.Errorf("Text(%q) = %q", in, got)
		}
	})
}
