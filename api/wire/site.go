package wire

import (
	"strconv"
	"strings"
	"unicode"
)

// A site tells where in a program a session asks for something. It has a frame on
// each line, innermost first: "file:line", and then perhaps a blank and the
// function's name. A line of any other form, such as a command, is kept as it is.
const (
	MaxSiteFrames = 8
	MaxSiteBytes  = 1024
)

// Frame is one line of a site.
type Frame struct {
	File     string // the whole line, if Line is 0
	Line     int
	Function string
}

// Place returns "file:line".
func (f Frame) Place() string {
	if f.Line == 0 {
		return f.File
	}
	return f.File + ":" + strconv.Itoa(f.Line)
}

// Frames splits a clean site.
func Frames(site string) []Frame {
	if site == "" {
		return nil
	}
	var frames []Frame
	for _, line := range strings.Split(site, "\n") {
		frames = append(frames, parseFrame(line))
	}
	return frames
}

// parseFrame looks for the first number that follows a colon and ends a word. A file's
// name may have blanks and colons, and so may a function's.
func parseFrame(line string) Frame {
	for colon := 1; colon < len(line); colon++ {
		if line[colon] != ':' {
			continue
		}
		digits, function, _ := strings.Cut(line[colon+1:], " ")
		if number, err := strconv.ParseUint(digits, 10, 31); err == nil && digits[0] != '0' {
			return Frame{line[:colon], int(number), function}
		}
	}
	return Frame{File: line}
}

// BriefSite returns a site on one line, without its functions: "lock.go:12 < pay.go:40".
func BriefSite(site string) string {
	var places []string
	for _, frame := range Frames(site) {
		places = append(places, frame.Place())
	}
	return strings.Join(places, " < ")
}

// CleanSite drops stray blanks, empty lines and control characters, and the frames
// beyond the limits. A site only explains a call, so none is a reason to refuse one.
func CleanSite(site string) string {
	if isPlainSite(site) {
		return site
	}
	var clean []byte
	for frames := 0; site != "" && frames < MaxSiteFrames; {
		var line string
		line, site, _ = strings.Cut(site, "\n")
		line = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(line, "\uFFFD"), isBlank), " ")
		switch {
		case line == "":
			continue
		case frames == 0:
			clean = append(clean, strings.TrimSpace(cutText(line, MaxSiteBytes))...)
		case len(clean)+1+len(line) > MaxSiteBytes:
			return string(clean)
		default:
			clean = append(append(clean, '\n'), line...)
		}
		frames++
	}
	return string(clean)
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) || r == '\uFEFF' }

// isPlainSite reports whether site is ASCII and needs no cleaning, as nearly all are.
func isPlainSite(site string) bool {
	frames, inWord := 1, false
	for i := range len(site) {
		switch c := site[i]; {
		case c > ' ' && c <= '~':
			inWord = true
		case c == ' ' && inWord:
			inWord = false
		case c == '\n' && inWord:
			frames, inWord = frames+1, false
		default:
			return false
		}
	}
	return site == "" || inWord && frames <= MaxSiteFrames && len(site) <= MaxSiteBytes
}

// cutText returns as many whole characters of text as fit in so many bytes.
func cutText(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}
