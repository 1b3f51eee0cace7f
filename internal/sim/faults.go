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

// powerCut stops a machine, whose journal loses some of what was not synced. What it
// has of Raft was synced, and survives.
func (c *Cluster) powerCut(m *machine) {
	c.crash(m)
	c.tracef("%v loses power", m)
	m.disk.cutPower(c.Scheduler, c.raft.state.Config.Latest().Number, c.setup.Jitter)
}

// loseFile stops a machine, and destroys its journal.
func (c *Cluster) loseFile(m *machine) {
	c.powerCut(m)
	c.tracef("%v loses its file", m)
	m.disk.file, m.disk.lostIn = nil, c.raft.state.Config.Latest().Number
}

// restore stops a machine, and rolls its journal back to its backup.
func (c *Cluster) restore(m *machine) {
	c.loseFile(m)
	c.tracef("%v is restored from its backup", m)
	m.disk.restore()
}

// retire wipes a machine, and has an operator remove it from the voters.
func (c *Cluster) retire(m *machine) {
	c.loseFile(m)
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
		p.writer.resume()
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

// setDisk turns one of the faults of a machine's disk on or off.
func (c *Cluster) setDisk(m *machine, fault *bool, on bool) {
	*fault = on
	c.tracef("the disk of %v is full: %v; stalled: %v; stalled for syncs: %v", m, m.disk.full, m.disk.stalled, m.disk.syncStalled)
	if m.process != nil {
		m.process.writer.resume()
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
