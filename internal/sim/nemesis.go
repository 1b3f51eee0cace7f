package sim

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/sched"
)

// A trouble starts a fault at a machine, and returns what ends it.
type trouble func(r *run, m *machine) (mend func())

var troubles = []trouble{
	(*run).kill, (*run).kill, (*run).tearWrite, (*run).killAll, (*run).cutPower, (*run).cutMorePower,
	(*run).loseFiles, (*run).rollBack, (*run).stallDisk, (*run).stallSyncs,
	(*run).fillDisk, (*run).stopCleanly, (*run).freeze, (*run).isolate, (*run).partition,
	(*run).strand, (*run).blockThenKill, (*run).blockOneWay, (*run).resetLink, (*run).depose, (*run).changeVoters,
}

// strike starts one of the run's troubles.
func (r *run) strike(m *machine) {
	if m.retired {
		return
	}
	r.counts.Faults++
	r.unmended++
	mend := sched.Pick(r.Scheduler, r.troubles...)(r, m)
	length := r.Skewed(sched.Pick(r.Scheduler, r.setup.Hop, r.setup.Silence, 3*r.setup.Silence))
	r.After(min(length, 5*time.Second), func() {
		mend()
		r.unmended--
	})
}

// waylay strikes, now and then, just as the ledger has changed.
func (r *run) waylay(leader *process) {
	if r.ambushes == 0 || r.counts.Grants == 0 || r.working == 0 || !r.Percent(40) {
		return
	}
	r.ambushes--
	r.unmended++
	r.After(r.Skewed(2*r.setup.Hop), func() {
		r.unmended--
		r.strike(sched.Pick(r.Scheduler, leader.machine, r.anyMachine()))
	})
}

func (r *run) anyMachine() *machine { return sched.Pick(r.Scheduler, r.machines...) }

func (r *run) kill(m *machine) func() {
	r.crash(m)
	return func() { r.start(m) }
}

func (r *run) tearWrite(m *machine) func() {
	p := m.process
	if p != nil {
		p.writer.doomed = true
	}
	return r.restart(p, m)
}

// restart ends a process that was to stop, if it has not, and starts another.
func (r *run) restart(p *process, m *machine) func() {
	return func() {
		if m.process == p {
			r.crash(m)
		}
		r.start(m)
	}
}

func (r *run) killAll(*machine) func() {
	for _, m := range r.machines {
		r.crash(m)
	}
	return r.startAll
}

func (r *run) startAll() {
	for _, m := range r.machines {
		r.After(r.Skewed(4*r.setup.Hop), func() { r.start(m) })
	}
}

func (r *run) cutPower(m *machine) func() {
	r.powerCut(m)
	return func() { r.start(m) }
}

func (r *run) cutMorePower(*machine) func() {
	for _, m := range r.machines {
		if r.Percent(70) {
			r.powerCut(m)
		}
	}
	return r.startAll
}

func (r *run) loseFiles(m *machine) func() {
	r.loseFile(m)
	for _, m := range r.machines {
		if r.Percent(40) {
			r.loseFile(m)
		}
	}
	return r.startAll
}

// rollBack takes backups, and a little later starts one machine or several from them.
// Only a cluster that is off loopback promises to survive the loss of every copy so.
func (r *run) rollBack(m *machine) func() {
	for _, m := range r.machines {
		m.disk.takeBackup()
	}
	if r.setup.Options.StartGrace == 0 {
		return func() {}
	}
	r.unmended++
	r.After(r.Skewed(8*r.setup.Hop), func() {
		others := sched.Pick(r.Scheduler, 0, 50, 100)
		for _, other := range r.machines {
			if other == m || r.Percent(others) {
				r.restore(other)
			} else if r.Percent(80) {
				r.crash(other)
			}
		}
		r.startAll()
		r.unmended--
	})
	return func() {}
}

func (r *run) fillDisk(m *machine) func()   { return r.troubleDisk(m, &m.disk.full) }
func (r *run) stallDisk(m *machine) func()  { return r.troubleDisk(m, &m.disk.stalled) }
func (r *run) stallSyncs(m *machine) func() { return r.troubleDisk(m, &m.disk.syncStalled) }

// troubleDisk sometimes ends in a crash or a loss of power, with writes still waiting.
func (r *run) troubleDisk(m *machine, fault *bool) func() {
	r.setDisk(m, fault, true)
	return func() {
		if worse := sched.Pick(r.Scheduler, nil, nil, (*run).killAll, (*run).cutMorePower); worse != nil {
			worse(r, m)()
		}
		r.setDisk(m, fault, false)
	}
}

func (r *run) stopCleanly(m *machine) func() {
	r.leave(m)
	return r.restart(m.process, m)
}

func (r *run) freeze(m *machine) func() {
	r.setPaused(m, true)
	return func() { r.setPaused(m, false) }
}

func (r *run) isolate(m *machine) func() { return r.split(m.bit()) }

func (r *run) partition(m *machine) func() { return r.split(m.bit() | r.anyMachine().bit()) }

func (r *run) split(side uint64) func() {
	r.setApart(side, true)
	return func() { r.setApart(side, false) }
}

func (r *run) blockOneWay(m *machine) func() {
	from, to := m.bit(), r.anyMachine().bit()
	to |= r.anyMachine().bit()
	if r.Percent(50) {
		from, to = to, from
	}
	r.setDeaf(from, to, true)
	return func() { r.setDeaf(from, to, false) }
}

// strand isolates a node that takes longer than a lease to notice. Workers are
// slow meanwhile, so that some of them only hold and renew.
func (r *run) strand(m *machine) func() {
	p, rejoin := m.process, r.isolate(m)
	r.setOblivious(p, true)
	r.linger += 40
	r.unmended++
	r.After(r.Between(0, 3*wire.MinTTL.Std()), func() {
		r.setOblivious(p, false)
		r.linger -= 40
		rejoin()
		r.unmended--
	})
	return func() {}
}

// blockThenKill has a node die with more said to some peers than to others.
func (r *run) blockThenKill(m *machine) func() {
	if p := m.process; p != nil {
		for _, e := range p.links() {
			e.stalled = r.Percent(50)
			e.review()
		}
	}
	r.unmended++
	r.After(r.Between(0, 8*r.setup.Hop), func() {
		r.crash(m)
		r.After(r.vary(r.setup.Silence), func() {
			r.start(m)
			r.unmended--
		})
	})
	return func() {}
}

func (r *run) resetLink(m *machine) func() {
	if p := m.process; p != nil && len(p.links()) > 0 {
		p.post(sched.Pick(r.Scheduler, p.links()...).close)
	}
	return func() {}
}

func (r *run) depose(m *machine) func() {
	r.raft.elect(m.process)
	return func() {}
}

// changeVoters adds voters, or replaces one that was wiped. Raft itself would not
// survive the wiping of a majority, so there is one of those in a run at most.
func (r *run) changeVoters(m *machine) func() {
	if len(r.raft.voters) >= 3 && !slices.ContainsFunc(r.machines, func(m *machine) bool { return m.retired }) && r.Percent(60) {
		r.retire(m)
	}
	return func() {
		for range min(1+r.IntN(2), maxNodes+1-len(r.machines)) {
			r.grow()
		}
	}
}
