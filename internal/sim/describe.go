package sim

import (
	"fmt"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/lockmgr"
)

func describeEach[T any](items []T, describe func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = describe(item)
	}
	return strings.Join(texts, ", ")
}

func describeClaim(c wire.Claim) string {
	switch {
	case c.Mode == wire.Permit && c.Limit > 0:
		return fmt.Sprintf("%s %d/%d", c.Key, c.Count, c.Limit)
	case c.Mode == wire.Permit:
		return fmt.Sprintf("%s %d", c.Key, c.Count)
	}
	return c.Key + " " + c.Mode.String()
}

func describeHold(h wire.Hold) string {
	text := describeClaim(wire.Claim{Key: h.Key, Mode: h.Mode, Count: h.Count})
	if h.Borrowed {
		text += " (borrowed)"
	}
	if h.AlreadyHeld {
		text += " (already held)"
	}
	return text
}

var opNames = [...]string{"query", "open", "renew", "close", "acquire", "release", "abort", "get", "await"}

func (c *Cluster) describeCall(call *wire.Call) string {
	text := "hangup"
	if int(call.Op) < len(opNames) {
		text = opNames[call.Op]
	}
	if s := c.session(call.Session); s != nil {
		text = fmt.Sprintf("%v@%d seq %d %s %s", s, call.Session.Origin, call.Seq, text, describeEach(call.Locks, describeClaim))
	}
	if call.Op == wire.OpAcquire {
		text += " wait " + call.Wait.String()
	}
	if call.Open != nil {
		text += " opening"
	}
	if call.Open != nil && call.Open.HasParent() {
		text += " under " + c.session(call.Open.Parent).String()
	}
	if call.Open != nil && call.Open.Serves != "" {
		text += " for " + call.Open.Serves
	}
	if call.Await != nil {
		text += fmt.Sprintf("%s wait %v, uncertain %v", call.Await.Call, call.Wait, call.Await.Uncertain)
	}
	return text
}

func describeAnswer(a *core.Answer) string {
	switch {
	case a.Problem != nil:
		return string(a.Problem.Code)
	case a.Fence != 0:
		return fmt.Sprintf("granted %s; fence %d, valid for %v", describeEach(a.Holds, describeHold), a.Fence, a.Waited+a.TTL)
	case a.Result != nil:
		return fmt.Sprintf("cancel %v, carried out %v", a.Result.Reply.Cancel, a.Result.CarriedOut)
	}
	return fmt.Sprint("ok, valid for ", a.Waited+a.TTL)
}

// Describe returns a short phrase for each of the messages that m stands for.
func Describe(m *protocol.Message) []string {
	var phrases []string
	for _, l := range m.Locks {
		phrases = append(phrases, l.Kind.String())
	}
	name := [...]string{"", "config", "status", "forward", "return", "fill", "prefill", "", "journal", "ack", "marker", "report", "trigger"}[m.Kind]
	for range max(len(m.Forwards), len(m.Returns), 1-len(m.Locks)) {
		phrases = append(phrases, name)
	}
	return phrases
}

func (c *Cluster) describeMessage(m *protocol.Message) string {
	name := Describe(m)[0]
	switch m.Kind {
	case protocol.KindConfig:
		return fmt.Sprintf("config %d: active %d, latest %d", m.Config.Version, m.Config.Active.Number, m.Config.Latest().Number)
	case protocol.KindStatus:
		s := m.Status
		return fmt.Sprintf("status: links %s; base %d, entered %d, ready %v, broken %d, copies %v",
			c.describeNodes(s.Links), s.Base, s.Entered, s.Ready != nil && s.Ready.View == s.Entered, s.Broken, s.Copies)
	case protocol.KindForwards:
		return describeEach(m.Forwards, func(f protocol.Forward) string { return "forward " + c.describeCall(&f.Call) })
	case protocol.KindReturns:
		return describeEach(m.Returns, func(r protocol.Return) string {
			return fmt.Sprintf("return %s, bounced %v", describeAnswer(&core.Answer{Answer: r.Answer, Result: r.Result}), r.Bounced)
		})
	case protocol.KindLocks:
		name = describeEach(m.Locks, describeLockMessage)
	case protocol.KindAppend:
		name += fmt.Sprintf(" %d: %s", m.Record.Batch, describeEach(m.Record.Changes, c.describeChange))
	case protocol.KindFill, protocol.KindPrefill:
		name += fmt.Sprintf(" of kind %d: %s", m.Record.Kind, describeEach(m.Record.Changes, c.describeChange))
	case protocol.KindAck:
		name += fmt.Sprint(" ", m.Written, ", synced ", m.Synced)
	case protocol.KindMarker, protocol.KindReport:
		name += " " + m.Snapshot.String()
	}
	return fmt.Sprintf("view %d %s", m.View, name)
}

func describeLockMessage(m lockmgr.Message) string {
	text := fmt.Sprint(m.Kind, " ", m.ID)
	if m.Kind == lockmgr.Request {
		return fmt.Sprintf("%s at %d for %s (try %v)", text, m.Time, describeEach(m.Claims, describeClaim), m.Try)
	}
	return fmt.Sprintf("%s %v %b", text, m.Permits, m.Buckets)
}

func (c *Cluster) describeChange(change lockmgr.Change) string {
	if change.Text != nil {
		return fmt.Sprintf("text %x is %q", change.Text.ID, change.Text.Value)
	}
	kind := [...]string{"", "opened", "holds", "released", "aborted", "numbered", "closed", "emptied", "orphaned", "revised"}[change.Kind]
	who := "a lingering session"
	if s := c.session(change.Session); s != nil {
		who = s.String()
	}
	return strings.TrimSpace(fmt.Sprint(who, " ", kind, " ", change.Hold.Key))
}

func (c *Cluster) describeNodes(ids []wire.NodeID) string {
	return describeEach(ids, func(id wire.NodeID) string { return c.byID(id).name })
}

func (c *Cluster) describeCommand(command *ledger.Command) string {
	switch {
	case command.Propose != nil:
		view := &command.Propose.View
		return fmt.Sprintf("a view if at version %d: %s; lost [%s]: %s", command.Propose.IfVersion,
			describeEach(view.Members, func(m ledger.Member) string {
				return fmt.Sprintf("%s (backups %s; adopts %s)", m.Name, c.describeNodes(m.Backups), c.describeNodes(m.Adopts))
			}), c.describeNodes(view.Lost), view.Reason)
	case command.Judge != nil:
		text := "verdicts:"
		for _, v := range command.Judge.Verdicts {
			text += fmt.Sprintf(" [%s at cut %s]", describeCycle(&v.Incident), v.Incident.Snapshot)
		}
		return text
	}
	return fmt.Sprintf("activate %+v, raise %+v, bound %+v, end grace %+v, settle %+v",
		command.Activate, command.Raise, command.SetBound, command.EndGrace, command.Settle)
}

func describeCycle(incident *wire.Incident) string {
	if incident.Final {
		return describeSteps(incident.Cycle) + ", final"
	}
	return describeSteps(incident.Cycle)
}

func describeSteps(cycle []wire.Step) string {
	text := ""
	for _, step := range cycle {
		text += step.Name + " -> "
	}
	return text + cycle[0].Name
}
