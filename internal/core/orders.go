package core

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/journal"
	"github.com/lockd/lockd/internal/ledger"
	"github.com/lockd/lockd/waitgraph"
)

// pendingOrders are orders that not every member has answered.
type pendingOrders struct {
	id         uint64 // member i is asked under id+i
	members    int
	unanswered int
	carriedOut []uint64
	final      bool // no Aborts can follow
}

func (d *detector) sendOrders(n *Node) {
	orders := &Orders{View: d.docket.OpenView, Settled: d.docket.Settled(), Verdicts: d.docket.Open, Moves: d.round.moves}
	if len(orders.Verdicts) == 0 {
		orders.View = n.config.Active.Number
	}
	d.round = round{}
	d.broadcast(n, orders, &pendingOrders{})
}

// broadcast asks every member, not only the victims' homes: after a view change,
// the receipt of an abort may be anywhere.
func (d *detector) broadcast(n *Node, orders *Orders, pending *pendingOrders) {
	members := n.config.Active.Members
	pending.id, pending.members, pending.unanswered = n.lastID+1, len(members), len(members)
	n.lastID += uint64(len(members))
	d.round.orders = pending
	for i, m := range members {
		n.Ask(detectorPort, pending.id+uint64(i), &Query{Kind: QueryOrders, To: m.ID, Orders: orders})
	}
}

func (d *detector) onResult(n *Node, id uint64, result *Result) {
	pending := d.round.orders
	if pending == nil || id-pending.id >= uint64(pending.members) {
		return
	}
	if result == nil || result.View != n.config.Active.Number {
		d.round, d.triggered, d.retryAt = round{}, true, n.now.Add(proposalRetry)
		return
	}
	pending.carriedOut = append(pending.carriedOut, result.CarriedOut...)
	if pending.unanswered--; pending.unanswered > 0 {
		return
	}
	d.round.orders = nil
	slices.Sort(pending.carriedOut)
	pending.carriedOut = slices.Compact(pending.carriedOut)
	if aborts := d.outsideVictims(pending.carriedOut); len(aborts) > 0 && !pending.final {
		d.broadcast(n, &Orders{Aborts: aborts}, &pendingOrders{carriedOut: pending.carriedOut, final: true})
	} else if len(d.docket.Open) > 0 {
		d.settle(n, pending.carriedOut)
	}
}

// open returns the open verdict with a number, or nil.
func (d *detector) open(number uint64) *waitgraph.Verdict {
	if i := number - d.docket.Settled() - 1; i < uint64(len(d.docket.Open)) {
		return &d.docket.Open[i]
	}
	return nil
}

// outsideVictims returns the verdicts that ended a session's wait outside lockd.
func (d *detector) outsideVictims(carriedOut []uint64) []waitgraph.Verdict {
	var victims []waitgraph.Verdict
	for _, number := range carriedOut {
		if v := d.open(number); v != nil && len(v.Cancels) > 0 && v.Session != (wire.SessionID{}) {
			victims = append(victims, *v)
		}
	}
	return victims
}

func (d *detector) settle(n *Node, carriedOut []uint64) {
	for _, number := range carriedOut {
		if v := d.open(number); v != nil && len(v.Incident.Cycle) > 0 {
			closing := v.Incident.Cycle[0].Waited
			for _, step := range v.Incident.Cycle {
				closing = min(closing, step.Waited)
			}
			n.stats.DetectTimes.Observe(closing + max(0, n.now.Sub(v.Incident.Time)))
		}
	}
	d.round.proposal = n.propose(ledger.Command{Settle: &ledger.Settle{IfLast: d.docket.Last, CarriedOut: carriedOut}})
}

// orderState is a member's side of the orders.
type orderState struct {
	// judged is the latest verdict that this node has looked at. It never looks
	// twice: it may have said that the victim was not waiting, and a poll can
	// come back to the same wait before a deposed detector's copy arrives.
	judged uint64
}

// carryOut does this node's share of the orders, and returns the verdicts among
// them for which it has a receipt.
func (n *Node) carryOut(orders *Orders) (carriedOut []uint64) {
	view := n.config.Active.Number
	own := n.store.Copy(journal.CopyID{View: view, Home: n.ID})
	unsealed := n.outbox.receipts
	for i := range orders.Verdicts {
		number := orders.Settled + uint64(i) + 1
		switch {
		case own.HasReceipt(number) || slices.Contains(unsealed, number):
		case orders.View == view && number > n.orders.judged && n.endWaits(&orders.Verdicts[i]):
			n.outbox.receipts = append(n.outbox.receipts, number)
			n.outbox.settled = max(n.outbox.settled, orders.Settled)
		default:
			continue
		}
		carriedOut = append(carriedOut, number)
	}
	n.orders.judged = max(n.orders.judged, orders.Settled+uint64(len(orders.Verdicts)))
	for i := range orders.Aborts {
		n.locks.AbortVictim(orders.Aborts[i].Session, 0, &orders.Aborts[i].Incident)
	}
	if orders.View == view {
		for _, move := range orders.Moves {
			n.locks.Move(move.Session, move.Wait)
		}
	}
	return carriedOut
}

// endWaits ends those of a verdict's waits that are here and still going on.
func (n *Node) endWaits(v *waitgraph.Verdict) bool {
	ended := v.Wait != 0 && n.locks.AbortVictim(v.Session, v.Wait, &v.Incident)
	for _, cancel := range v.Cancels {
		ended = n.sources.cancel(cancel) || ended
	}
	return ended
}
