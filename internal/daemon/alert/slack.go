package alert

import (
	"fmt"
	"strings"

	"github.com/lockd/lockd/internal/lib/printable"
)

// Slack splits a message of over 4,000 characters, which could cut a code block
// open. One group is at most a summary and two other lines, and so always fits.
const (
	maxSlackText    = 3800
	maxSlackLine    = 900
	maxSlackSummary = 1500
)

// Users' text goes in a code block, where chats neither format it nor look for
// mentions. Slack reads its three control characters even there, and a backtick
// could close the block.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")

// slackMessage uses the field text alone, since compatible chats ignore blocks.
func slackMessage(d *digest) message {
	return jsonMessage(map[string]any{"text": slackText(d), "unfurl_links": false, "unfurl_media": false})
}

func slackText(d *digest) string {
	var counts []string
	for kind, count := range d.counts {
		if count > 0 {
			counts = append(counts, printable.Count(count, eventNames[kind]))
		}
	}
	text, untold := "*lockd: "+strings.Join(counts, " and ")+"*", d.events()
	for _, g := range d.groups {
		part := "\n" + slackHeading(d, g)
		if !d.bare {
			part += slackDetails(g)
		}
		if len(text)+len(part) > maxSlackText {
			break
		}
		text += part
		untold -= g.count
	}
	if untold > 0 {
		text += fmt.Sprintf("\nAnd %d more: see the dashboard or `lockd deadlocks`.", untold)
	}
	return text
}

func slackHeading(d *digest, g *group) string {
	title, tally := "Stuck holder", printable.Count(g.count, "report")
	switch g.kind {
	case suspected:
		title = "Suspected deadlock"
	case inversion:
		title, tally = "Inversion "+g.name, "a deadlock that could happen"
	case deadlock:
		title, tally = titleOf(g.latest.Deadlock), "the first of its pattern"
		if total := max(g.total, uint64(g.count)); total > 1 {
			tally = fmt.Sprintf("%d new of this pattern, %d in all", g.count, total)
		}
	}
	if link := d.link(g); link != "" {
		title = "<" + slackEscaper.Replace(link) + "|" + title + ">"
	}
	return fmt.Sprintf("%s at %s (%s)", title, timeOf(g.latest).Time().Format("15:04:05 UTC"), tally)
}

func slackDetails(g *group) string {
	switch stuck := g.latest.Stuck; g.kind {
	case suspected:
		return codeBlock(stuck.Summary, "Cure: "+stuck.Cure)
	case inversion:
		return codeBlock(g.latest.Inversion.Summary, "Cure: "+g.latest.Inversion.Cure)
	case stuckHolder:
		return codeBlock(stuck.Summary)
	}
	incident := g.latest.Deadlock
	return codeBlock(incident.Summary, "Cause: "+incident.Cause, "Cure: "+incident.Cure)
}

func codeBlock(summary string, others ...string) string {
	lines := []string{slackLine(cleanSummary(summary), maxSlackSummary)}
	for _, line := range others {
		lines = append(lines, slackLine(clean(line), maxSlackLine))
	}
	return "\n```\n" + strings.Join(lines, "\n") + "\n```"
}

func slackLine(line string, limit int) string {
	line = slackEscaper.Replace(line)
	if len(line) > limit { // only escapes make it so long: cut before one
		return line[:strings.LastIndexByte(line[:limit], '&')] + "…"
	}
	return line
}
