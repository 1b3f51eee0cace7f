package lab

import (
	"fmt"
	"strings"
)

// maxDiagramLines keeps a diagram within the 50,000 characters that Mermaid
// draws by default.
const maxDiagramLines = 1000

// diagram draws a run as a Mermaid sequence diagram, with each message at the
// time of its arrival. A nil diagram draws nothing.
type diagram struct {
	lines []string
}

func (d *diagram) participants(n int) {
	for id := 0; d != nil && id < n; id++ {
		d.lines = append(d.lines, fmt.Sprintf("participant p%d", id))
	}
}

func (d *diagram) message(from, to int, m message, lost bool) {
	if d == nil {
		return
	}
	arrow, text := "->>", m.kind
	if lost {
		arrow = "-x"
	}
	if numbered[m.kind] {
		text += fmt.Sprintf(" %d", m.value)
	}
	if len(m.path) > 0 {
		text += fmt.Sprintf(" via %v", m.path)
	}
	d.lines = append(d.lines, fmt.Sprintf("p%d%sp%d: %s", from, arrow, to, text))
}

// numbered are the kinds of message that carry a value.
var numbered = map[string]bool{stampedRequest: true, candidate: true, elected: true, grantKey: true}

func (d *diagram) note(id int, text string) {
	if d != nil {
		d.lines = append(d.lines, fmt.Sprintf("Note over p%d: %s", id, text))
	}
}

func (d *diagram) String() string {
	lines := d.lines
	if rest := len(lines) - maxDiagramLines; rest > 0 {
		lines = append(lines[:maxDiagramLines:maxDiagramLines], fmt.Sprintf("Note over p0: and %d more events", rest))
	}
	return "sequenceDiagram\n    " + strings.Join(lines, "\n    ") + "\n"
}
