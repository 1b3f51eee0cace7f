package pgwatch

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
	// shortestCut is less, since PostgreSQL drops the whole of a character that does not fit.
	shortestCut = maxApplicationName - (utf8.UTFMax - 1)
	// separators can stand between a tag and other words, as a space can.
	separators = `,;)]}"'`
)

var tagPattern = regexp.MustCompile(`(?i)(?:^|[^a-z0-9])` + client.TagPrefix + `(\s*)(\S+)`)

// doubt is why a tag is not believed, and what to do about it. A wrong tag would
// join two strangers' waits into a cycle that does not exist.
type doubt string

const (
	doubtCut     doubt = "PostgreSQL may have cut it short; keep application_name under 60 bytes"
	doubtMangled doubt = `PostgreSQL may have changed it; use only printable ASCII in a tag, without ? or \`
	doubtUnclear doubt = "it is not clear where its name begins or ends; write lockd:NAME, with no space, comma, semicolon, quote or closing bracket in NAME"
	doubtLasting doubt = "it outlasts its transaction, so a pooler may have passed it to another client; " +
		"tag each transaction with SET LOCAL application_name, or give --trust-connection-tags if no client uses a pooler"
	doubtShared doubt = "its connections wait at the same time or for each other, so it is not one thread of work; give each thread its own tag"
)

// parseTag returns the name that follows "lockd:" in an application_name. It
// returns no name if there is none, or if two names could have come to look alike.
func parseTag(application string) (string, doubt) {
	match := tagPattern.FindStringSubmatchIndex(application)
	if match == nil {
		return "", ""
	}
	spaced, start, word := match[3] > match[2], match[4], application[match[4]:match[5]]
	name, rest := word, ""
	if i := strings.IndexAny(word, separators); i >= 0 {
		name, rest = word[:i], word[i:]
	}
	_, isSession := wire.ParseSessionID(name)
	switch end := start + len(name); {
	case end >= maxApplicationName:
		return "", doubtCut
	case isSession: // its form shows that it is whole
		return name, ""
	case strings.ContainsAny(word, `?\`): // a byte that is not ASCII becomes ?, or \xNN from version 16 on
		return "", doubtMangled
	case start+len(word) >= shortestCut:
		return "", doubtCut
	case spaced || strings.Trim(rest, separators) != "":
		return "", doubtUnclear
	}
	return name, ""
}
