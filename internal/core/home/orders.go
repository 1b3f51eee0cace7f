package home

import (
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/waitgraph"
)

// carryOut does this node's share of the detector's orders, and returns the verdicts
// among them for which it has a receipt.
func (h *Home) carryOut(orders *protocol.Orders) (carriedOut []uint64) {
	sameView := orders.View == h.cluster.View()
	for i := range orders.Verdicts {
		number := orders.Settled + uint64(i) + 1
		if h.Outbox.HasReceipt(number) {
			carriedOut = append(carriedOut, number)
			continue
		}
		if !sameView || number <= h.judged {
			continue
		}
		ended := h.endWaits(&orders.Verdicts[i])
		if ended {
			h.Outbox.Receipt(number, orders.Settled)
			carriedOut = append(carriedOut, number)
		}
	}
	h.judged = max(h.judged, orders.Settled+uint64(len(orders.Verdicts)))
	for i := range orders.Aborts {
		h.Locks.AbortVictim(orders.Aborts[i].Session, 0, &orders.Aborts[i].Incident)
	}
	for _, cancel := range orders.Cancels {
		h.sources.advance(cancel, chosen, cancelled)
	}
	for i := 0; sameView && i < len(orders.Moves); i++ {
		h.Locks.Move(orders.Moves[i].Session, orders.Moves[i].Wait)
	}
	for i := 0; sameView && i < len(orders.Confirm); i++ {
		h.Locks.Confirm(orders.Confirm[i])
	}
	return carriedOut
}

// endWaits ends those of a verdict's waits that are here and still going on.
func (h *Home) endWaits(v *waitgraph.Verdict) bool {
	ended := (v.Wait != 0 || len(v.Below) > 0) && h.Locks.AbortVictim(v.Session, v.Wait, &v.Incident, v.Below...)
	for _, cancel := range v.Cancels {
		ended = h.sources.advance(cancel, goingOn, chosen) || ended
	}
	return ended
}
