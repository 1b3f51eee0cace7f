package waitgraph

import (
	"cmp"
	"slices"
)

// reduce lets everyone finish who can, as if demands were the only ones: any
// other party finishes at once. Afterwards a demand is stuck if it has pending
// needs. The cost is that of the given demands, however large the net is.
func (n *net) reduce(demands []*demand) {
	run := n.nextStamp()
	for _, d := range demands {
		if p := d.party; p.run != run {
			p.run, p.pending = run, 0
			n.weigh(p)
		}
	}
	for _, d := range demands {
		n.block(d)
	}
	// Nearly all allowances are 0, and those are in order already.
	slices.SortFunc(n.uneven, func(a, b *need) int { return cmp.Compare(a.allowance, b.allowance) })
	for _, x := range n.uneven {
		x.nextBlocked, x.gate.blocked = x.gate.blocked, x
	}
	n.uneven = n.uneven[:0]
	for _, d := range demands {
		if p := d.party; p.pending == 0 {
			p.pending = -1 // so that its other demand does not finish it again
			n.ready = append(n.ready, p)
		}
	}
	n.finishReady()
}

func (n *net) weigh(p *party) {
	for s := p.stakes; s != nil; s = s.next {
		g := s.gate
		if g.run != p.run {
			g.run, g.load, g.blocked = p.run, 0, nil
		}
		g.load += s.weight
		n.work++
	}
}

func (n *net) block(d *demand) {
	d.pending = 0
	for x := d.needs; x != nil; x = x.next {
		n.work++
		g := x.gate
		if x.met = !n.counts(x) || g.run != d.party.run || g.load <= x.allowance; x.met {
			continue
		}
		d.pending++
		if x.allowance > 0 {
			n.uneven = append(n.uneven, x)
		} else {
			x.nextBlocked, g.blocked = g.blocked, x
		}
	}
	d.party.pending += d.pending
}

// withdraw carries the last reduction on as if d had not been among its demands.
func (n *net) withdraw(d *demand) {
	for x := d.needs; x != nil; x = x.next {
		n.meet(x)
	}
	n.finishReady()
}

func (n *net) meet(x *need) {
	if x.met {
		return
	}
	x.met = true
	x.demand.pending--
	p := x.demand.party
	if p.pending--; p.pending == 0 {
		n.ready = append(n.ready, p)
	}
}

func (n *net) finishReady() {
	for len(n.ready) > 0 {
		p := n.ready[len(n.ready)-1]
		n.ready = n.ready[:len(n.ready)-1]
		for s := p.stakes; s != nil; s = s.next {
			g := s.gate
			g.load -= s.weight
			for ; g.blocked != nil && g.load <= g.blocked.allowance; g.blocked = g.blocked.nextBlocked {
				n.meet(g.blocked)
			}
		}
	}
}
