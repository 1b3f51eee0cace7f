package waitgraph

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

// Bounds that keep a text short, whatever the cycle and its names.
const (
	maxClauses = 4
	maxQuoted  = 80 // characters
)

// summary tells what happened in a cycle.
func summary(cycle []step) string {
	var clauses []string
	held := cycle[len(cycle)-1]
	for _, s := range cycle[:min(len(cycle), maxClauses)] {
		clauses = append(clauses, s.party.title()+" holds "+held.heldPhrase()+" and waits for "+s.wantedPhrase())
		held = s
	}
	if more := len(cycle) - maxClauses; more > 0 {
		clauses = append(clauses, "and so on, round a cycle of "+strconv.Itoa(len(cycle)))
	}
	return capital(strings.Join(clauses, "; ")) + "."
}

func (s step) heldPhrase() string {
	r, h := s.resource, s.held
	switch {
	case h != nil && h.Mode == wire.Permit:
		return printable.Count(int(permitCount(h.Count)), "permit") + " of the pool " + quote(r.name)
	case h != nil && h.Mode == wire.Shared:
		return quote(r.name) + " shared"
	}
	return resourcePhrase(r.name, r.sourceName())
}

func (a want) wantedPhrase() string {
	name := a.resource.name
	switch {
	case a.claim == nil:
	case a.claim.Mode == wire.Permit:
		more := max(1, int(a.claim.Count)-int(permitsHeld.amount(a.own)))
		noun := "permit"
		if a.own != nil {
			noun = "more permit"
		}
		return fmt.Sprintf("%s of the pool %s (limit %d)", printable.Count(more, noun), quote(name), a.claim.Limit)
	case a.claim.Mode == wire.Shared || a.own != nil:
		return quote(name) + " " + a.mode()
	}
	return resourcePhrase(name, a.resource.sourceName())
}

// reason tells why a cycle's first party is its victim.
func reason(cycle []step) string {
	victim := cycle[0]
	if victim.unendable {
		return "There is no victim, because no source of these waits can cancel them. End one of them by hand."
	}
	var rival *party // the next to go
	among := "in the cycle"
	for _, s := range cycle[1:] {
		if s.unendable {
			among = "of those in the cycle whose wait can be ended"
		} else if rival == nil || byValue(s.party, rival) > 0 {
			rival = s.party
		}
	}
	p := victim.party
	var why string
	switch {
	case rival == nil:
		why = "its wait is the only one in the cycle that can be ended"
	case p.Priority != rival.Priority:
		why = fmt.Sprintf("it has the lowest priority %s (%d, against %d for the next)", among, p.Priority, rival.Priority)
	case p.StartedAt == rival.StartedAt:
		why = "it ties for the lowest priority and age " + among + ", and its id sorts last"
	case p.StartedAt == youngest:
		why = "its start is unknown, so it counts as the youngest " + among + ", and none has a lower priority"
	default:
		why = "it is the youngest of the lowest priority " + among + ", so it has the least work to lose"
	}
	return capital(p.title()) + " is the victim because " + why + "."
}

// title names a party in a sentence. Sessions often share a name, so the end of
// the id goes with it.
func (p *party) title() string {
	id := p.id()
	switch {
	case p.outside:
		return quote(id)
	case p.Name == "":
		return "session " + id
	}
	return quote(p.Name) + " (" + id[len(id)-6:] + ")"
}

func resourcePhrase(name, source string) string {
	switch {
	case source == "":
		return quote(name)
	case name == "":
		return "something in " + quote(source)
	}
	return quote(name) + " in " + quote(source)
}

// quote sets a user's text off from ours.
func quote(text string) string { return "`" + strings.ReplaceAll(clip(text), "`", "'") + "`" }

// clip shortens text in the middle, since keys often differ only at the end.
func clip(text string) string {
	if len(text) <= maxQuoted {
		return text
	}
	runes := []rune(text)
	if len(runes) <= maxQuoted {
		return text
	}
	return string(runes[:maxQuoted/2]) + "…" + string(runes[len(runes)-maxQuoted/2+1:])
}

// capital starts a sentence that begins with a word of ours or with a quotation.
func capital(sentence string) string { return strings.ToUpper(sentence[:1]) + sentence[1:] }

func rounded(d wire.Duration) time.Duration {
	if d.Std() >= 10*time.Second {
		return d.Std().Round(time.Second)
	}
	return d.Std().Round(time.Millisecond)
}
