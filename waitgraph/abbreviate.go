package waitgraph

import (
	"strconv"
	"strings"
)

// maxLabelText is how many bytes of labels a report takes to another node. Beyond
// it, parties have only the labels of their processes.
const maxLabelText = 4 << 20

// repeatMark starts a text that stands for an earlier one. No site or process has it.
const repeatMark = "\x00"

// Abbreviate makes r small to send. Thousands of waiters share a few sites and
// processes, so each repeat is replaced by the number of the first. Expand undoes that.
func (r *Report) Abbreviate() {
	repeats, labelText := map[string]string{}, 0
	r.visit(func(p *Party) {
		for name, value := range p.Labels {
			labelText += len(name) + len(value)
		}
		if labelText > maxLabelText {
			p.Labels = nil
		}
	}, func(text *string) {
		if repeat, seen := repeats[*text]; seen {
			*text = repeat
			return
		}
		repeats[*text] = repeatMark + strconv.Itoa(len(repeats))
	})
}

// Expand restores the texts of a report that was abbreviated.
func (r *Report) Expand() {
	var firsts []string
	r.visit(func(*Party) {}, func(text *string) {
		digits, isRepeat := strings.CutPrefix(*text, repeatMark)
		if !isRepeat {
			firsts = append(firsts, *text)
			return
		}
		number, _ := strconv.Atoi(digits) // Abbreviate wrote it
		*text = firsts[number]
	})
}

// visit passes on each party, and each site and process that is not empty.
func (r *Report) visit(party func(*Party), text func(*string)) {
	visit := func(p *Party, site *string) {
		party(p)
		if p.Process != "" {
			text(&p.Process)
		}
		if site != nil && *site != "" {
			text(site)
		}
	}
	for i := range r.Waits {
		visit(&r.Waits[i].Party, &r.Waits[i].Site)
	}
	for i := range r.Holdings {
		visit(&r.Holdings[i].Party, &r.Holdings[i].Hold.Site)
	}
	for i := range r.Awaits {
		visit(&r.Awaits[i].Party, &r.Awaits[i].Site)
	}
	for i := range r.Parties {
		visit(&r.Parties[i], nil)
	}
}
