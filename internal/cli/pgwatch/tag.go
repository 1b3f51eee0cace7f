package pgwatch

import (
	"regexp"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

// maxApplicationName is the length at which PostgreSQL cuts application_name.
const maxApplicationName = 63

var tagPattern = regexp.MustCompile(`(?i)(?:^|[^a-z0-9])` + client.TagPrefix + `\s*([^\s,;)\]}"']+)`)

// tagOf returns the name that follows "lockd:" in an application_name, or "".
// A name that may have been cut short is no name: two of them could look alike,
// and join two waits into a cycle that does not exist.
func tagOf(application string) (name string, cut bool) {
	match := tagPattern.FindStringSubmatchIndex(application)
	if match == nil {
		return "", false
	}
	name = application[match[2]:match[3]]
	if _, isSession := wire.ParseSessionID(name); match[3] >= maxApplicationName && !isSession {
		return "", true
	}
	return name, false
}
