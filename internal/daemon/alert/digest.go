package alert

import (
	"strings"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

// maxGroups bounds a digest. Events of further patterns are only counted.
const maxGroups = 200

// digest is what one grouped message tells.
type digest struct {
	groups  []*group // in order of first event
	byTopic map[topic]*group
	counts  [eventKinds]int // of events

	// These are set for each attempt.
	now       time.Time
	lifetime  time.Duration // how long the news counts as current
	dashboard string
	bare      bool // leave out all that users wrote, which may be why it is refused
}

// eventKind is what an event tells of.
type eventKind int

const (
	deadlock eventKind = iota
	suspected
	stuckHolder
	inversion
	eventKinds
)

var eventNames = [eventKinds]string{deadlock: "deadlock", suspected: "suspected deadlock", stuckHolder: "stuck holder", inversion: "inversion"}

// topic is what events are grouped by: a deadlock's pattern, an inversion's id, or else the
// name of the session that is stuck.
type topic struct {
	kind eventKind
	name string
}

func topicOf(event wire.Event) topic {
	switch {
	case event.Deadlock != nil:
		return topic{deadlock, event.Deadlock.Pattern}
	case event.Inversion != nil:
		return topic{inversion, event.Inversion.ID}
	case event.Stuck.Suspected:
		return topic{suspected, event.Stuck.Name}
	}
	return topic{stuckHolder, event.Stuck.Name}
}

// group is the events of one topic.
type group struct {
	topic
	count  int
	total  uint64 // of the pattern, since it was first seen
	first  wire.Instant
	latest wire.Event
}

// add returns the event's group, or nil if there is no room for it.
func (d *digest) add(event wire.Event) *group {
	about := topicOf(event)
	d.counts[about.kind]++
	g := d.byTopic[about]
	if g == nil {
		if len(d.groups) == maxGroups {
			return nil
		}
		g = &group{topic: about, first: timeOf(event)}
		d.byTopic[about] = g
		d.groups = append(d.groups, g)
	}
	g.count++
	g.latest = abridge(event)
	return g
}

func (d *digest) events() int {
	return d.counts[deadlock] + d.counts[suspected] + d.counts[stuckHolder] + d.counts[inversion]
}

// link returns the dashboard's page for a group, or "".
func (d *digest) link(g *group) string {
	switch {
	case d.dashboard == "":
		return ""
	case g.kind == suspected:
		return d.dashboard + "/#/"
	case g.kind == inversion:
		return d.dashboard + "/#/inversions/" + g.name
	case g.kind == stuckHolder:
		return d.dashboard + "/#/graph"
	}
	return d.dashboard + "/#/deadlocks/" + g.latest.Deadlock.ID
}

// titleOf names an incident without any of the users' text.
func titleOf(incident *wire.Incident) string {
	if incident.Final {
		return "Final deadlock " + incident.ID
	}
	return "Deadlock " + incident.ID
}

// These bound, in bytes, each piece of users' text in a digest. A summary has room for
// its sites.
const (
	maxSentence = 500
	maxSummary  = 1400
)

// clean makes users' text one short line.
func clean(text string) string { return clip(printable.Text(text), maxSentence) }

func cleanSummary(text string) string { return clip(printable.Text(text), maxSummary) }

// clip cuts text to about size bytes, between characters.
func clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}
