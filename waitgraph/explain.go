package waitgraph

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

// maxClauses keeps a text short, whatever the cycle.
const maxClauses = 4

// leg is the part of a cycle that leads from one holder, through any links, to a
// wait for the next holder.
type leg []step

func (l leg) holder() *party { return l[0].party }
func (l leg) links() []step  { return l[:len(l)-1] }
func (l leg) last() *step    { return &l[len(l)-1] }

// firstLeg splits steps that start at a holder.
func firstLeg(steps []step) (first leg, rest []step) {
	last := 0
	for last < len(steps)-1 && steps[last].link != nil {
		last++
	}
	return steps[:last+1], steps[last+1:]
}

// summary tells what happened in a cycle.
func (s *indexedCut) summary(cycle []step) string {
	var clauses, whereabouts []string
	held := &cycle[len(cycle)-1]
	for rest := cycle; len(rest) > 0; {
		var l leg
		l, rest = firstLeg(rest)
		if len(clauses) == maxClauses {
			clauses = append(clauses, "and so on, round a cycle of "+strconv.Itoa(len(cycle)))
			break
		}
		has := " holds "
		if held.queued {
			has = " is ahead in the queue for "
		}
		clauses = append(clauses, s.introduce(l.holder())+has+held.heldPhrase()+" and "+linksPhrase(l.links())+"waits for "+l.last().wantedPhrase())
		whereabouts = l.appendWhereabouts(whereabouts, held)
		held = l.last()
	}
	return capital(strings.Join(clauses, "; ")) + "." + strings.Join(whereabouts, "")
}

// appendWhereabouts appends a sentence for the holder of a leg, which is the blocker of
// held, and one for its last callee.
func (l leg) appendWhereabouts(sentences []string, held *step) []string {
	sentences = append(sentences, l.holder().whereabouts(held.heldNoun(), held.heldSite(), l[0].site()))
	if last := len(l) - 1; last > 0 && l[last-1].link.via() == wire.ViaStatement {
		l = l[:last] // a connection has no code
	}
	if len(l) > 1 {
		sentences = append(sentences, l.last().party.whereabouts("", "", l.last().site()))
	}
	return sentences
}

// whereabouts tells what runs a party, and where in its code it took a hold and waits.
// It is a sentence after a blank, or empty if none of that is known.
func (p *party) whereabouts(held, heldSite, site string) string {
	var facts []string
	if runner := wire.Runner(p.labels()); runner != "" {
		facts = append(facts, "is "+quote(runner))
	}
	if heldSite != "" {
		facts = append(facts, "took its "+held+" at "+quoteSite(withoutSharedCallers(heldSite, site)))
	}
	if site != "" {
		facts = append(facts, "waits at "+quoteSite(site))
	}
	switch last := len(facts) - 1; last {
	case -1:
		return ""
	case 0:
		return " " + capital(p.title()) + " " + facts[0] + "."
	default:
		return " " + capital(p.title()) + " " + strings.Join(facts[:last], ", ") + " and " + facts[last] + "."
	}
}

// withoutSharedCallers returns a site without the outer frames that it shares with another,
// which the reader sees there.
func withoutSharedCallers(site, other string) string {
	frames, others := strings.Split(site, "\n"), strings.Split(other, "\n")
	for len(frames) > 1 && len(others) > 0 && frames[len(frames)-1] == others[len(others)-1] {
		frames, others = frames[:len(frames)-1], others[:len(others)-1]
	}
	return strings.Join(frames, "\n")
}

// heldNoun tells what the blocker took at its held site.
func (s step) heldNoun() string {
	if s.checkout != nil {
		return "connection"
	}
	return s.resource.heldNoun()
}

func (r *resource) heldNoun() string {
	if r.pool != "" {
		return "connection"
	}
	return "lock"
}

// quoteSite is quote for a site, which is of no use unless it is whole.
func quoteSite(site string) string {
	return printable.QuoteWhole(wire.BriefSite(site))
}

// maxCallers bounds the climb to an outermost caller, since calls can form a circle.
const maxCallers = 4 * wire.MaxDepth

// introduce names a party as the subject of a sentence, after its outermost caller.
func (s *indexedCut) introduce(p *party) string {
	outermost, role := p, ""
	for range maxCallers {
		if !outermost.isCallee() {
			break
		}
		if parent := outermost.kin.parent; parent != nil {
			outermost, role = parent, cmp.Or(role, "its helper ")
		} else if caller := outermost.kin.caller; !caller.uncertain() {
			outermost, role = &s.parties[caller.party], caller.role()
		} else {
			break
		}
	}
	if outermost == p {
		return p.title()
	}
	return outermost.title() + ", through " + role + p.title() + ","
}

// role is what comes before the title of a callee.
func (l *link) role() string {
	switch {
	case l.via() == wire.ViaStatement:
		return "its statement on "
	case l.isHelper():
		return "its helper "
	case l.via() == wire.ViaAwait:
		return "its " + dialectOf(l.await.Site).task + " "
	case l.what() == "":
		return "its call to "
	}
	return "its call " + quote(l.what()) + " to "
}

// linksPhrase leads from a holder to the callee at the end of some links.
func linksPhrase(links []step) string {
	const maxShown = 3
	var b strings.Builder
	for i := 0; i < len(links); i++ {
		verb := "waits for "
		if links[i].link.uncertain() {
			verb = "may be waiting for "
		}
		if left := len(links) - i; i == maxShown-1 && left > 1 {
			b.WriteString("leads through " + strconv.Itoa(left-1) + " more to " + links[len(links)-1].blocker.title() + ", which ")
			break
		}
		b.WriteString(verb + links[i].link.role() + links[i].blocker.title() + ", which ")
	}
	return b.String()
}

func (s step) heldPhrase() string {
	r, h := s.resource, s.held
	switch {
	case s.pooled != nil:
		return printable.Count(int(h.Count), "connection") + " of the pool " + quote(r.name)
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
	case a.pooled != nil:
		return fmt.Sprintf("a connection of the pool %s (limit %d)", quote(name), a.claim.Limit)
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
func reason(cycle []step, final bool) string {
	victim := cycle[0]
	if victim.unendable {
		return "There is no victim, because no source of these waits can cancel them. End one of them by hand."
	}
	p, among, alone := victim.party, "in the cycle", "it is the only holder in the cycle"
	if slices.ContainsFunc(cycle, func(s step) bool { return s.link != nil }) {
		among = "among the holders in the cycle"
	}
	var rival *party // the next to go
	for rest := cycle; len(rest) > 0; {
		var l leg
		l, rest = firstLeg(rest)
		switch {
		case l.holder() == p:
		case l[0].unendable || l.holder().sparedBy != nil && p.sparedBy == nil:
			among, alone = "of those in the cycle whose wait can be ended", "its wait is the only one in the cycle that can be ended"
		case rival == nil || byValue(l.holder(), rival) > 0:
			rival = l.holder()
		}
	}
	var why string
	switch {
	case final:
		why = "it holds what its own work waits for. The deadlock is final: a retry would close it again"
	case rival == nil:
		why = alone
	case p.Priority != rival.Priority:
		why = fmt.Sprintf("it has the lowest priority %s (%d, against %d for the next)", among, p.Priority, rival.Priority)
	case p.StartedAt == rival.StartedAt && p.depth() != rival.depth():
		why = "it ties for the lowest priority and age " + among + ", and is the innermost, so it has the least work to lose"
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

func quote(text string) string { return printable.Quote(text) }

// capital starts a sentence that begins with a word of ours or with a quotation.
func capital(sentence string) string { return strings.ToUpper(sentence[:1]) + sentence[1:] }

func rounded(d wire.Duration) time.Duration {
	if d.Std() >= 10*time.Second {
		return d.Std().Round(time.Second)
	}
	return d.Std().Round(time.Millisecond)
}
