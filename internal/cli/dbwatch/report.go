package dbwatch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// A report must fit in a request's body of 1 MiB, even with its text escaped.
const (
	maxReportBytes = 700 << 10
	bytesPerWait   = 190 // of JSON, beside the texts
)

// reports is an observation as lockd is told it.
type reports struct {
	ordinary wire.SourceReport
	// protected has the waits that the watcher's role may not cancel. Whether
	// waits can be cancelled is a property of a source, so they need their own.
	protected wire.SourceReport
	byID      map[string]lockWait // those that it may
	overflow  bool                // the newest waits did not fit
	// ignored has an example of each doubt about a tag in these waits.
	ignored map[doubt]string
}

// reporter makes the reports of one observation.
type reporter struct {
	reports
	seen       observation
	source     string
	identities map[connID]identity
	waiting    map[connID]bool
	size       int
}

func (o observation) reports(source string, cancels bool, identities map[connID]identity) reports {
	r := reporter{seen: o, source: source, identities: identities, waiting: map[connID]bool{}}
	for _, w := range o.waits {
		r.waiting[w.waiter] = true
	}
	r.reports = reports{ordinary: wire.SourceReport{CanCancel: cancels}, byID: map[string]lockWait{}, ignored: map[doubt]string{}}
	for _, w := range reportableWaits(o.waits) {
		r.addWait(w)
	}
	for _, id := range slices.Sorted(maps.Keys(o.aliases)) {
		alias := wire.SourceAlias{Alias: o.aliases[id], Name: r.party(id)}
		if r.fits(alias.Alias, alias.Name) {
			r.ordinary.Aliases = append(r.ordinary.Aliases, alias)
		}
	}
	return r.reports
}

func (r *reporter) addWait(w lockWait) {
	report := &r.ordinary
	switch {
	case !r.ordinary.CanCancel:
	case w.cancel == nil:
		report = &r.protected
	default:
		r.byID[w.id] = w
	}
	wait := wire.SourceWait{ID: w.id, Waiter: r.party(w.waiter), WaiterConnection: r.connectionName(w.waiter), Resource: clip(w.resource, wire.MaxKeyBytes)}
	if w.began != nil {
		wait.StartedAt = wire.At(*w.began)
	}
	for _, id := range w.blockers {
		wait.Blocker, wait.BlockerConnection, wait.Note = r.party(id), r.connectionName(id), r.seen.connections[id].note
		wait.Progress = r.progress(id)
		if id != w.waiter && r.fits(wait.ID, wait.Waiter, wait.WaiterConnection, wait.Blocker, wait.BlockerConnection, wait.Resource, wait.Note) {
			report.Waits = append(report.Waits, wait)
		}
	}
}

// progress returns a number that is the same in two looks only if a connection has done
// nothing. Its tag may be waiting in lockd or on another server, where this one cannot see.
func (r *reporter) progress(id connID) int64 {
	c := r.seen.connections[id]
	if c.running && !c.delegates && !r.waiting[id] {
		return -time.Now().UnixMicro()
	}
	return c.statement
}

// fits counts an entry with some texts, and reports whether there is room for it.
func (r *reporter) fits(texts ...string) bool {
	r.size += bytesPerWait
	for _, text := range texts {
		r.size += len(text)
	}
	r.overflow = r.size > maxReportBytes
	return !r.overflow
}

// party returns the name that a connection stands for: its tag, or else its own.
func (r *reporter) party(id connID) string {
	who, c := r.identities[id], r.seen.connections[id]
	if who.tag != "" {
		return who.tag
	}
	if who.doubt != "" {
		r.ignored[who.doubt] = clip(c.label, maxApplicationName)
	}
	// A connection may be newer than the look at connections.
	name := cmp.Or(c.title, fmt.Sprint("connection ", id)) + " of " + r.source
	if c.application == "" {
		return name
	}
	return fmt.Sprintf("%s (%s)", clip(c.application, wire.MaxNameBytes-len(name)-len(" ()")), name)
}

// connectionName returns the name by which an adapter can claim a connection for a
// session. A name that was given by hand outranks that.
func (r *reporter) connectionName(id connID) string {
	tag, c := r.identities[id].tag, r.seen.connections[id]
	if tag != "" && !isSession(tag) && !c.remote {
		return ""
	}
	return c.name
}

// clip makes text valid UTF-8 of at most limit bytes.
func clip(text string, limit int) string {
	text = strings.ToValidUTF8(text, "?")
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
