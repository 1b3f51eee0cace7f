package sim

import "github.com/lockd/lockd/internal/core"

// Crash kills a node's process. Its file stays.
func (c *Cluster) Crash(node int) { c.crash(c.machines[node]) }

func (c *Cluster) crash(m *machine) {
	p := m.process
	if p == nil {
		return
	}
	c.tracef("%v stops", m)
	m.process = nil
	for _, e := range p.links() {
		e.sever()
	}
	for _, a := range c.attempts {
		if a.at == p && !a.finished {
			a.finish(core.Answer{Answer: unavailable})
		}
	}
	c.reachChanged()
}

// powerCut stops a machine so that its journal no longer counts. What it has of
// Raft was synced, and survives.
func (c *Cluster) powerCut(m *machine) {
	c.crash(m)
	c.tracef("%v loses its file", m)
	m.file, m.lostIn = nil, c.raft.state.Config.Latest().Number
}

// retire wipes a machine, and has an operator remove it from the voters.
func (c *Cluster) retire(m *machine) {
	c.powerCut(m)
	m.retired = true
	c.raft.setVoter(m, false)
}

// grow starts a new machine, which becomes a voter.
func (c *Cluster) grow() {
	m := c.addMachine()
	c.start(m)
	c.raft.setVoter(m, true)
}

// leave has a process hand over and stop.
func (c *Cluster) leave(m *machine) {
	if p := m.process; p != nil {
		c.tracef("%v is told to leave", m)
		p.post(func() {
			p.leaving = true
			p.node.Leave()
		})
	}
}

func (c *Cluster) setPaused(m *machine, paused bool) {
	if p := m.process; p != nil && p.paused != paused {
		c.tracef("%v is paused: %v", m, paused)
		p.paused, p.stepDue = paused, false
		p.post(func() {})
		c.reachChanged()
	}
}

// setOblivious keeps a process from noticing broken links and elections, or lets
// it catch up.
func (c *Cluster) setOblivious(p *process, oblivious bool) {
	if p == nil {
		return
	}
	p.oblivious = oblivious
	for _, e := range p.links() {
		if e.far.closed {
			p.post(e.close)
		}
	}
}

func (c *Cluster) setFull(m *machine, full bool) {
	c.tracef("%v has a full disk: %v", m, full)
	if m.full = full; m.process != nil {
		m.process.post(m.process.heal)
	}
}

// setDeaf stops, or lets through, what some machines send to others. Both are
// given as bits.
func (c *Cluster) setDeaf(from, to uint64, deaf bool) {
	c.tracef("packets from %05b to %05b are stopped: %v", from, to, deaf)
	for _, m := range c.machines {
		switch {
		case to&m.bit() == 0:
		case deaf:
			m.deafTo |= from &^ m.bit()
		default:
			m.deafTo &^= from
		}
	}
	c.reachChanged()
}

// setApart parts some machines from all the others, or joins them again.
func (c *Cluster) setApart(side uint64, apart bool) {
	rest := (1<<len(c.machines) - 1) &^ side
	c.setDeaf(side, rest, apart)
	c.setDeaf(rest, side, apart)
}

func (m *machine) bit() uint64 { return 1 << m.index }
