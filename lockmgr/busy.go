package lockmgr

import (
	"fmt"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

const (
	// maxBusyHolders is how many holders a busy answer names.
	maxBusyHolders = 3
	// inquiryTimeout is how long a busy answer waits to hear of them.
	inquiryTimeout = wire.Duration(200 * time.Millisecond)
)

// inquiries finds out who is in the way of a request that has been given up.
//
// A peer defers its reply without saying why. So if a home knows of no holder, it asks its
// peers, and keeps the answer back until one has named some. The request itself has ended,
// so to the client this is only a slow answer.
type inquiries struct {
	effects  Effects
	clock    *clock
	protocol *protocol
	byID     map[uint64]*inquiry // by the id that the request had
	byAge    list[inquiry]
}

// inquiry is a busy answer that lacks only its holders.
type inquiry struct {
	id       uint64
	caller   Caller
	answer   wire.Answer
	durable  bool
	reason   busyReason
	awaited  int // peers
	deadline wire.Instant
	byAge    entry[inquiry]
}

// busyReason is what was not granted, and why.
type busyReason struct{ what, why string }

// answerBusy answers a request that has ended. known are the holders that a peer has named.
func (a *acquirer) answerBusy(r *request, known []wire.Holder) {
	s := r.session
	reason := busyReason{fmt.Sprintf("%.80q", r.needed[0].Key), "others hold it or asked first"}
	if more := len(r.needed) - 1; more > 0 {
		reason.what += fmt.Sprintf(", with %d more,", more)
	}
	if a.clock.atCeiling() {
		reason.why = "the cluster is granting nothing for now"
	}
	q := &inquiry{id: r.id, caller: r.call.caller, answer: a.sessions.renew(s, r.call.arrived), durable: s.IsDurable(), reason: reason}
	q.answer.Session = s.id
	a.sessions.journalSeq(s)
	a.stats.Busy++
	s.account.Busy++
	holders := append(a.table.holdersInTheWay(r.needed, s), known...)
	if len(holders) > 0 || len(r.forPeers) == 0 || len(a.protocol.peers) == 0 {
		q.finish(a.sessions.effects, holders)
	} else {
		a.inquiries.begin(q, r.forPeers)
	}
	a.closeIfAsked(s, r.call)
}

func (q *inquiry) finish(effects Effects, holders []wire.Holder) {
	named := ""
	if len(holders) > 0 {
		named = ". " + describeHolder(holders[0])
	}
	q.answer.Problem = wire.Problemf(wire.CodeBusy,
		"%s was not granted in time: %s; nothing new is held, so ask again or give a longer wait%s", q.reason.what, q.reason.why, named)
	q.answer.Problem.Holders = holders[:min(len(holders), maxBusyHolders)]
	effects.Answer(q.caller, q.answer, q.durable)
}

func describeHolder(h wire.Holder) string {
	text := fmt.Sprintf("%.80q is held by session %s", h.Key, h.Session)
	if h.Name != "" {
		text += fmt.Sprintf(", %.80q", h.Name)
	}
	if runner := wire.Runner(h.Labels); runner != "" {
		text += " (" + printable.Text(runner) + ")"
	}
	if h.Site != "" {
		text += ", which took it at " + printable.Text(wire.BriefSite(h.Site))
	}
	if h.LingersUntil != 0 {
		text += "; only its at_least keeps it, until " + h.LingersUntil.Time().Format(time.RFC3339)
	}
	return text
}

func (qs *inquiries) begin(q *inquiry, claims []wire.Claim) {
	q.awaited, q.deadline = len(qs.protocol.peers), qs.clock.now.Add(inquiryTimeout)
	qs.byID[q.id] = q
	qs.byAge.pushBack(&q.byAge, q)
	qs.protocol.send(qs.protocol.everyPeer(), Message{Kind: Inquire, ID: q.id, Claims: claims})
}

// onHolders takes a peer's answer.
func (qs *inquiries) onHolders(id uint64, holders []wire.Holder) {
	q := qs.byID[id]
	if q == nil {
		return
	}
	q.awaited--
	if len(holders) > 0 || q.awaited == 0 {
		qs.end(q, holders)
	}
}

func (qs *inquiries) end(q *inquiry, holders []wire.Holder) {
	delete(qs.byID, q.id)
	qs.byAge.remove(&q.byAge)
	q.finish(qs.effects, holders)
}

// endBy gives up the inquiries whose deadlines are no later than some time.
func (qs *inquiries) endBy(time wire.Instant) {
	for q := qs.byAge.first(); q != nil && q.deadline <= time; q = qs.byAge.first() {
		qs.end(q, nil)
	}
}

func (qs *inquiries) deadline() wire.Instant {
	if q := qs.byAge.first(); q != nil {
		return q.deadline
	}
	return Never
}

// holdersInTheWay returns a few of this node's holders that stand in the way of some claims,
// themselves or through a writer that waits for them. asker is nil for a peer's claims.
func (t *table) holdersInTheWay(claims []wire.Claim, asker *session) (holders []wire.Holder) {
	for _, c := range claims {
		k := t.keys.get(c.Key)
		if k == nil || c.Mode == wire.Shared && k.holdersAgainst(c.Mode) == 0 && !k.hasWaitingWriter() {
			continue
		}
		for h := range k.holders.all() {
			if asker != nil && asker.isUnder(h.session) {
				continue
			}
			holder := t.holdings.asHolder(h)
			holder.Key = k.name
			holders = append(holders, holder)
			if len(holders) == maxBusyHolders {
				return holders
			}
		}
	}
	return holders
}

func (k *key) hasWaitingWriter() bool {
	return k.queuedAgainst(afterAll, wire.Shared) || k.queue != nil && k.queue.peerWaitsAgainst(wire.Shared)
}
