package core

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/waitgraph"
)

// pendingOrders are orders that not every member has answered.
//
// Ending a wait outside lockd takes three in turn, since its source and its
// session may live on different nodes: the verdict, which checks that the wait is
// still going on; Aborts; and Cancels. The source hears last, so that a client
// whose query fails can always learn from its session that it was a victim.
type pendingOrders struct {
	orders     *Orders
	id         uint64 // member i is asked under id+i
	members    int
	unanswered int
	carriedOut []uint64
}

func (d *detector) sendOrders(n *Node) {
	orders := &Orders{View: d.docket.OpenView, Settled: d.docket.Settled(), Verdicts: d.docket.Open, Moves: d.round.moves}
	if len(orders.Verdicts) == 0 {
		orders.View = n.config.Active.Number
	}
	d.round = round{}
	d.broadcast(n, orders, nil)
}

// broadcast asks every member, not only the victims' homes: after a view change,
// the receipt of an abort may be anywhere.
func (d *detector) broadcast(n *Node, orders *Orders, carriedOut []uint64) {
	members := n.config.Active.Members
	pending := &pendingOrders{orders, n.lastID + 1, len(members), len(members), carriedOut}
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
	switch aborts, cancels := d.outsideVictims(pending.carriedOut); {
	case len(aborts) > 0 && len(pending.orders.Verdicts) > 0:
		d.broadcast(n, &Orders{Aborts: aborts}, pending.carriedOut)
	case len(cancels) > 0 && len(pending.orders.Cancels) == 0:
		d.broadcast(n, &Orders{Cancels: cancels}, pending.carriedOut)
	case len(d.docket.Open) > 0:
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

// outsideVictims returns the waits outside lockd that some verdicts end, and the
// verdicts among those whose victim is a session.
func (d *detector) outsideVictims(carriedOut []uint64) (aborts []waitgraph.Verdict, cancels []waitgraph.Cancel) {
	for _, number := range carriedOut {
		v := d.open(number)
		if v == nil || len(v.Cancels) == 0 {
			continue
		}
		if cancels = append(cancels, v.Cancels...); v.Session != (wire.SessionID{}) {
			aborts = append(aborts, *v)
		}
	}
	return aborts, cancels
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
	for _, cancel := range orders.Cancels {
		n.sources.advance(cancel, doomed, cancelled)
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
		ended = n.sources.advance(cancel, goingOn, doomed) || ended
	}
	return ended
}
