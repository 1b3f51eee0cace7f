package core

import "github.com/lockd/lockd/lockmgr"

// historian is a reader of the history who waits for a verdict to be settled,
// since its victim may already have been told.
type historian struct {
	caller  lockmgr.Caller
	verdict uint64
}

func (d *detector) askHistory(n *Node, caller lockmgr.Caller) {
	if !n.standing.Leading {
		n.refuse(caller)
		return
	}
	d.historians = append(d.historians, historian{caller, d.docket.Last})
	d.update(n, d.docket)
}
