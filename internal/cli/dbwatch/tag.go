package dbwatch

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

const (
	// maxApplicationName is the length at which PostgreSQL cuts application_name.
	maxApplicationName = 63
	// maxTagText is where a tag that no server cuts must end, to fit in a report.
	maxTagText = wire.MaxNameBytes
	// separators can stand between a tag and other words, as a space can.
	separators = `,;)]}"'`
)

var tagPattern = regexp.MustCompile(`(?i)(?:^|[^a-z0-9])` + client.TagPrefix + `(\s*)(\S+)`)

// doubt is why a tag is not believed, and what to do about it. A wrong tag would
// join two strangers' waits into a cycle that does not exist.
type doubt string

const (
	doubtCut     doubt = "it may have been cut short; keep application_name under 60 bytes, and other tags under 250"
	doubtMangled doubt = `the server may have changed it; use only printable ASCII in a tag, without ? or \`
	doubtUnclear doubt = "it is not clear where its name begins or ends; write lockd:NAME, with no space, comma, semicolon, quote or closing bracket in NAME"
	doubtLasting doubt = "it outlasts its transaction, so a pooler may have passed it to another client; " +
		"use SET LOCAL application_name, or SET @lockd = NULL when done, or give --trust-connection-tags if no client uses a pooler"
	doubtShared doubt = "several connections use it at once, so it is not one thread of work; give each thread its own tag"
)

// parseTag finds the name that follows "lockd:" in a text that is cut at limit bytes.
// It gives no name if there is none, or if two names could have come to look alike.
func parseTag(text string, limit int) identity {
	match := tagPattern.FindStringSubmatchIndex(text)
	if match == nil {
		return identity{}
	}
	spaced, start, word := match[3] > match[2], match[4], text[match[4]:match[5]]
	name, rest := word, ""
	if i := strings.IndexAny(word, separators); i >= 0 {
		name, rest = word[:i], word[i:]
	}
	switch end := start + len(name); {
	case end >= limit:
		return identity{doubt: doubtCut}
	case isSession(name): // its form shows that it is whole
		return identity{tag: name}
	case strings.ContainsAny(word, `?\`), !utf8.ValidString(word): // PostgreSQL writes ? or \xNN for a byte that is not ASCII
		return identity{doubt: doubtMangled}
	case start+len(word) > limit-utf8.UTFMax: // the whole of a character that does not fit is dropped
		return identity{doubt: doubtCut}
	case spaced || strings.Trim(rest, separators) != "":
		return identity{doubt: doubtUnclear}
	}
	return identity{tag: name}
}

// parseVariable reads the value of @lockd, in which "lockd:" may be left out.
func parseVariable(value string) identity {
	value = strings.TrimSpace(value)
	switch {
	case tagPattern.MatchString(value), value == "", strings.EqualFold(value, client.TagPrefix):
		return parseTag(value, maxTagText)
	case len(strings.Fields(value)) > 1:
		return identity{doubt: doubtUnclear}
	}
	return parseTag(client.TagPrefix+value, maxTagText)
}

func isSession(tag string) bool {
	_, ok := wire.ParseSessionID(tag)
	return ok
}
