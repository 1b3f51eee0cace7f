package detector

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/waitgraph"
)

// pendingOrders are orders that not every member has answered.
//
// Ending a wait outside lockd takes three in turn, since its source and its
// session may live on different nodes: the verdict, which checks that the wait is
// still going on; Aborts; and Cancels. The source hears last, so that a client
// whose query fails can always learn from its session that it was a victim.
type pendingOrders struct {
	orders     *protocol.Orders
	firstID    uint64 // of their queries, which are the latest
	unanswered int
	carriedOut []uint64
}

func (d *Detector) sendOrders() {
	orders := &protocol.Orders{View: d.verdicts.OpenView, Settled: d.verdicts.Settled(), Verdicts: d.verdicts.Open, Moves: d.round.moves, Confirm: d.round.confirm}
	if len(orders.Verdicts) == 0 {
		orders.View = d.cluster.View()
	}
	d.round = round{}
	d.broadcast(orders, nil)
}

// broadcast asks every member, not only the victims' homes: after a view change,
// the receipt of an abort may be anywhere.
func (d *Detector) broadcast(orders *protocol.Orders, carriedOut []uint64) {
	members := d.cluster.Config.Active.Members
	d.round.orders = &pendingOrders{orders, d.lastID + 1, len(members), carriedOut}
	for _, m := range members {
		d.lastID++
		d.work.Queries = append(d.work.Queries, Query{d.lastID, protocol.Query{Kind: protocol.QueryOrders, To: m.ID, Orders: orders}})
	}
}

// OnResult takes the result of one of its queries, which is nil if that failed.
func (d *Detector) OnResult(id uint64, result *protocol.Result) {
	pending := d.round.orders
	if pending == nil || id < pending.firstID {
		return
	}
	if result == nil || result.View != d.cluster.View() {
		d.round = round{}
		d.tryAgainSoon()
		return
	}
	pending.carriedOut = append(pending.carriedOut, result.CarriedOut...)
	pending.unanswered--
	if pending.unanswered > 0 {
		return
	}
	d.round.orders = nil
	slices.Sort(pending.carriedOut)
	carriedOut := slices.Compact(pending.carriedOut)
	switch aborts, cancels := d.outsideVictims(carriedOut); {
	case len(aborts) > 0 && len(pending.orders.Verdicts) > 0: //plant:false source-told-before-the-abort
		d.broadcast(&protocol.Orders{Aborts: aborts}, carriedOut)
	case len(cancels) > 0 && len(pending.orders.Cancels) == 0:
		d.broadcast(&protocol.Orders{Cancels: cancels}, carriedOut)
	case len(d.verdicts.Open) > 0:
		d.settle(carriedOut)
	}
}

// open returns the open verdict with a number, or nil.
func (d *Detector) open(number uint64) *waitgraph.Verdict {
	if i := number - d.verdicts.Settled() - 1; i < uint64(len(d.verdicts.Open)) {
		return &d.verdicts.Open[i]
	}
	return nil
}

// outsideVictims returns the waits outside lockd that some verdicts end, and the
// verdicts among those whose victim is a session.
func (d *Detector) outsideVictims(carriedOut []uint64) (aborts []waitgraph.Verdict, cancels []waitgraph.Cancel) {
	for _, number := range carriedOut {
		v := d.open(number)
		if v == nil || len(v.Cancels) == 0 {
			continue
		}
		cancels = append(cancels, v.Cancels...)
		if v.Session != (wire.SessionID{}) {
			aborts = append(aborts, *v)
		}
	}
	return aborts, cancels
}

// settle has the ledger close the open verdicts.
func (d *Detector) settle(carriedOut []uint64) {
	for _, number := range carriedOut {
		if v := d.open(number); v != nil && len(v.Incident.Cycle) > 0 {
			closing := v.Incident.Cycle[0].Waited
			for _, step := range v.Incident.Cycle {
				closing = min(closing, step.Waited)
			}
			d.stats.DetectTimes.Observe(closing + max(0, d.cluster.Now.Sub(v.Incident.Time)))
		}
	}
	d.propose(ledger.Command{Settle: &ledger.Settle{IfLast: d.verdicts.Last, CarriedOut: carriedOut}})
}
