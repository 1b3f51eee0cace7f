package alert

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

const alertsPath = "/api/v2/alerts"

var labelName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)

// postableAlert is an alert of Alertmanager's API v2. Its labels are its
// identity, so they hold nothing that differs between events of one topic.
type postableAlert struct {
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	StartsAt     wire.Instant      `json:"startsAt"`
	EndsAt       wire.Instant      `json:"endsAt"`
	GeneratorURL string            `json:"generatorURL,omitempty"`
}

// alertsEndpoint accepts Alertmanager's base URL, or the endpoint itself.
func alertsEndpoint(base *url.URL) *url.URL {
	u := *base
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), alertsPath) + alertsPath
	return &u
}

func parseLabels(fragment string) (map[string]string, error) {
	invalid := errors.New("has bad labels after its #: write them as #cluster=prod&severity=critical")
	if strings.HasPrefix(fragment, "/") { // a page of Alertmanager's, copied from a browser
		return nil, nil
	}
	pairs, err := url.ParseQuery(fragment)
	if err != nil {
		return nil, invalid
	}
	labels := map[string]string{}
	for name, values := range pairs {
		if !labelName.MatchString(name) || len(values) != 1 || values[0] == "" || !utf8.ValidString(values[0]) {
			return nil, invalid
		}
		labels[name] = values[0]
	}
	return labels, nil
}

func (r *receiver) alertmanagerMessage(d *digest) message {
	alerts, untold := make([]postableAlert, 0, len(d.groups)+1), d.events()
	for _, g := range d.groups {
		alert := r.newAlert(d, g.first)
		alert.GeneratorURL = d.link(g)
		switch g.kind {
		case deadlock:
			alert.describeDeadlock(g, d.bare)
		case suspected:
			alert.describeSuspected(g, d.bare)
		case inversion:
			alert.describeInversion(g.latest.Inversion, d.bare)
		case stuckHolder:
			alert.describeStuck(g, d.bare)
		}
		alerts = append(alerts, alert)
		untold -= g.count
	}
	if untold > 0 {
		alert := r.newAlert(d, wire.At(d.now))
		alert.Labels["alertname"] = "LockdAlertOverflow"
		alert.Annotations["summary"] = printable.Count(untold, "more event") + " of too many patterns to list"
		alerts = append(alerts, alert)
	}
	return jsonMessage(alerts)
}

// newAlert ends by itself: a deadlock is over when it is reported, and what
// lasts is that the pattern has been seen lately.
func (r *receiver) newAlert(d *digest, start wire.Instant) postableAlert {
	now := wire.At(d.now)
	alert := postableAlert{
		Labels:      map[string]string{"service": "lockd", "severity": "warning"},
		Annotations: map[string]string{},
		StartsAt:    min(start, now),
		EndsAt:      now.Add(wire.Duration(d.lifetime)),
	}
	maps.Copy(alert.Labels, r.labels)
	return alert
}

func (a postableAlert) describeDeadlock(g *group, bare bool) {
	incident := g.latest.Deadlock
	a.Labels["alertname"], a.Labels["pattern"] = "LockdDeadlock", clean(g.name)
	a.Annotations["summary"] = titleOf(incident)
	a.Annotations["incident"] = incident.ID
	a.Annotations["final"] = strconv.FormatBool(incident.Final)
	a.Annotations["count"] = strconv.FormatUint(max(g.total, uint64(g.count)), 10)
	a.Annotations["last_seen"] = incident.Time.Time().Format(time.RFC3339)
	if !bare {
		a.Annotations["summary"] = cleanSummary(incident.Summary)
		a.Annotations["description"] = clean(incident.Cause) + " " + clean(incident.Cure)
	}
}

func (a postableAlert) describeInversion(found *wire.Inversion, bare bool) {
	a.Labels["alertname"], a.Labels["inversion"] = "LockdInversion", found.ID
	a.Annotations["summary"] = "Inversion " + found.ID + ": some lock orders could deadlock"
	if !bare {
		a.Annotations["summary"], a.Annotations["description"] = cleanSummary(found.Summary), clean(found.Cure)
	}
}

func (a postableAlert) describeSuspected(g *group, bare bool) {
	stuck := g.latest.Stuck
	a.Labels["alertname"] = "LockdSuspectedDeadlock"
	a.Annotations["summary"] = "Session " + stuck.Session + " seems to be deadlocked"
	a.Annotations["session"] = stuck.Session
	if !bare {
		a.Labels["holder"] = cmp.Or(clean(g.name), "unnamed")
		a.Annotations["summary"], a.Annotations["description"] = cleanSummary(stuck.Summary), clean(stuck.Cure)
	}
}

func (a postableAlert) describeStuck(g *group, bare bool) {
	stuck := g.latest.Stuck
	a.Labels["alertname"] = "LockdStuckHolder"
	a.Annotations["summary"] = "Session " + stuck.Session + " keeps others waiting"
	a.Annotations["session"] = stuck.Session
	if !bare {
		a.Labels["holder"] = cmp.Or(clean(g.name), "unnamed")
		a.Annotations["summary"] = cleanSummary(stuck.Summary)
	}
}
