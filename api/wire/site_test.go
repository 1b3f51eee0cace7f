package wire

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var typedSites = map[string]string{
	"":                                      "",
	" \r\n\t":                               "",
	"a.go:1 main.f\nb.go:2":                 "a.go:1 main.f\nb.go:2",
	"\uFEFF a.go:1\t f \r\n\r\n b.go:2\r\n": "a.go:1 f\nb.go:2",
	"a\x00\x1b[2Jb\xff.go:1":                "a [2Jb\uFFFD.go:1",
	strings.Repeat("a.go:1\n", 100):         strings.Repeat("a.go:1\n", MaxSiteFrames-1) + "a.go:1",
	"a.go:1\n" + strings.Repeat("x", MaxSiteBytes): "a.go:1",
	"x" + strings.Repeat("é", MaxSiteBytes):        "x" + strings.Repeat("é", MaxSiteBytes/2-1),
}

func TestCleanSite(t *testing.T) {
	for typed, want := range typedSites {
		if got := CleanSite(typed); got != want {
			t.Errorf("%.60q became %.60q, want %.60q", typed, got, want)
		}
	}
}

func TestFrames(t *testing.T) {
	got := Frames("C:/my app/a.py:12 Bank::pay\nb.go:7\nlockd run ./job:v2\nc.go: 3")
	want := []Frame{{"C:/my app/a.py", 12, "Bank::pay"}, {"b.go", 7, ""}, {File: "lockd run ./job:v2"}, {File: "c.go: 3"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func FuzzCleanSite(f *testing.F) {
	for typed := range typedSites {
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		site, process := CleanSite(typed), cleanProcess(typed)
		if CleanSite(site) != site || len(site) > MaxSiteBytes || len(Frames(site)) > MaxSiteFrames {
			t.Errorf("the site is %q", site)
		}
		if both := site + process; !utf8.ValidString(both) || strings.Contains(both, "\x00") || strings.Count(process, "\n") > 2 {
			t.Errorf("the site is %q, and the process %q", site, process)
		}
	})
}
