package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// traceParent matches W3C's traceparent, which CI systems give their jobs as TRACEPARENT.
var traceParent = regexp.MustCompile(`^[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-`)

// Labels returns the labels of a run, besides the host and the pid that the client adds.
func Labels(command []string) map[string]string {
	labels := map[string]string{wire.LabelProgram: fmt.Sprintf("%.64s", strings.ToValidUTF8(filepath.Base(command[0]), "?"))}
	if match := traceParent.FindStringSubmatch(strings.ToLower(strings.TrimSpace(os.Getenv("TRACEPARENT")))); match != nil {
		labels[wire.LabelTraceID] = match[1]
	}
	return labels
}

// siteOf names the command, and the script that it runs if it is given one first. Other
// arguments are left out, since they may be secrets and a site goes into alerts.
func siteOf(command []string) string {
	site := "lockd run " + command[0]
	if len(command) == 1 {
		return site
	}
	if file, err := os.Stat(command[1]); err == nil && file.Mode().IsRegular() {
		site += " " + command[1]
	}
	return site
}
