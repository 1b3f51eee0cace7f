package dbwatch

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	// maxWarnings bounds the memory of what has been said.
	maxWarnings = 64
	// listFor is how long a blind spot that one look showed stays in the reports.
	listFor = 10 * time.Minute
)

// warnings tells an operator what a watcher misses: once in the log, and in its
// reports for as long as it is so.
type warnings struct {
	log      *slog.Logger
	said     map[string]bool
	settings []string            // the blind spots that come of the server's settings
	recent   map[string]sighting // the others, by their cause
}

type sighting struct {
	text string
	at   time.Time
}

func newWarnings(log *slog.Logger) *warnings {
	return &warnings{log: log, said: map[string]bool{}, recent: map[string]sighting{}}
}

func (w *warnings) once(message string, details ...any) {
	if len(w.said) == maxWarnings {
		clear(w.said)
	}
	if key := fmt.Sprint(message, details); !w.said[key] {
		w.said[key] = true
		w.log.Warn(message, details...)
	}
}

// sighted notes a blind spot, and reports whether its cause is new.
func (w *warnings) sighted(cause, text string) bool {
	_, known := w.recent[cause]
	w.recent[cause] = sighting{text, time.Now()}
	return !known
}

// blindSpots returns what a server's settings and its recent looks hide.
func (w *warnings) blindSpots(settings, look []string, r reports) []string {
	for _, text := range settings {
		if !slices.Contains(w.settings, text) {
			w.log.Warn("cannot see everything", "missing", text)
		}
	}
	w.settings = settings
	if r.overflow {
		look = append(look, "The newest waits, when there are too many for one report.")
	}
	for _, text := range look {
		isNew := w.sighted(text, text)
		if isNew {
			w.log.Warn("cannot see everything", "missing", text)
		}
	}
	for doubt, label := range r.ignored {
		isNew := w.sighted(string(doubt), fmt.Sprintf("Whose work has the tag %q, since %s.", label, doubt))
		if isNew {
			w.log.Warn("ignoring a tag: "+string(doubt), "tag", label)
		}
	}
	maps.DeleteFunc(w.recent, func(_ string, s sighting) bool { return time.Since(s.at) > listFor })
	texts := slices.Clone(settings)
	for _, cause := range slices.Sorted(maps.Keys(w.recent)) {
		texts = append(texts, clip(w.recent[cause].text, wire.MaxBlindSpotBytes))
	}
	return texts[:min(len(texts), wire.MaxBlindSpots)]
}
