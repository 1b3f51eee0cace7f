package sim

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/sim/check"
)

// process drives one core.Node as the server does.
type process struct {
	*Cluster
	*machine
	node *core.Node
	boot uint64

	epoch wire.Instant // its clock at time 0
	ppm   int64        // how fast that runs

	inbox   []func()
	stepDue bool
	wakeAt  time.Duration
	wake    func()

	ends   [maxMachines]*end // by the peer's index
	member raftMember

	paused, leaving, sick bool
	doomed                bool // to crash in the middle of its next write
	oblivious             bool // it notices no broken link, and no election
	received              core.Inbox
	unwritten             []journal.Record // since it fell sick

	snapshots uint64
	lastStep  time.Duration
	spins     int           // steps at that same time
	served    time.Duration // how long it has served in views, as its leases count time
}

const (
	maxMachines = 64
	maxSpins    = 10_000
	// maxDrift is how many parts per million a clock may be off. Clients allow for it.
	maxDrift   = 20_000
	firstEpoch = wire.Instant(2_000_000_000 * time.Second)
)

func (c *Cluster) start(m *machine) {
	if m.process != nil || m.retired {
		return
	}
	c.tracef("%v starts", m)
	p := &process{Cluster: c, machine: m, boot: c.Uint64(), epoch: firstEpoch, wakeAt: check.Never}
	if c.setup.Drift {
		p.epoch += wire.Instant(c.Between(-time.Hour, time.Hour))
		p.ppm = int64(c.IntN(3)-1) * maxDrift
	}
	store := new(journal.Store)
	for i := range m.file {
		store.Apply(&m.file[i])
	}
	options := c.setup.Options
	options.ID, options.Boot, options.Name = m.id, p.boot, m.name
	p.node = core.New(options, store, p.clock())
	p.wake = func() {
		if p.wakeAt <= c.Now() {
			p.wakeAt = check.Never
			p.step()
		}
	}
	m.process = p
	p.post(func() {})
	c.reachChanged()
}

func (p *process) alive() bool   { return p.process == p }
func (p *process) running() bool { return p != nil && p.alive() && !p.paused }

func (p *process) clock() wire.Instant {
	now := int64(p.Now())
	return p.epoch + wire.Instant(now+now*p.ppm/1e6)
}

// when returns the time at which the process's clock reads t, or a little later.
func (p *process) when(t wire.Instant) time.Duration {
	return time.Duration(int64(t-p.epoch)*1e6/(1e6+p.ppm) + max(p.ppm, -p.ppm)/maxDrift*2)
}

// post gives the node an input. Inputs that come close together may share a flush.
func (p *process) post(input func()) {
	if !p.alive() {
		return
	}
	if p.inbox = append(p.inbox, input); p.stepDue {
		return
	}
	var delay time.Duration
	if p.setup.Jitter && p.Percent(40) {
		delay = p.Between(0, p.setup.Hop)
	}
	p.stepDue = true
	p.After(delay, p.step)
}

func (p *process) step() {
	if !p.running() || p.failure != nil {
		return
	}
	p.counts.Steps++
	if p.spins++; p.Now() > p.lastStep {
		p.spins = 0
	} else if p.spins > maxSpins {
		p.broke(check.RuleDrains, "%v asks to be woken again and again", p.machine)
	}
	if p.node.Serving() {
		p.served += p.Now() - p.lastStep
	}
	p.lastStep = p.Now()
	p.node.Advance(p.clock())
	for i := 0; i < len(p.inbox); i++ {
		p.inbox[i]()
	}
	p.inbox, p.stepDue = p.inbox[:0], false
	p.flush()
	switch at := max(p.when(p.node.Deadline()), p.Now()); {
	case !p.alive():
	case p.leaving && p.node.HandedOver():
		p.crash(p.machine)
	case at < p.wakeAt:
		p.wakeAt = at
		p.At(at, p.wake)
	}
}

func (p *process) flush() {
	out := p.node.Flush()
	p.watch.flushed(p, &out)
	written := p.write(out.Records)
	p.received.Reset()
	if !p.alive() {
		return
	}
	for i := 0; written && i < len(out.Packets); i++ {
		p.ends[p.byID(out.Packets[i].To).index].send(&out.Packets[i].Packet)
	}
	for _, answer := range out.Answers {
		if !written {
			answer = core.Answer{Port: answer.Port, Answer: wire.Answer{Problem: core.ErrUnavailable}}
		}
		p.attempts[answer.Port-1].finish(answer)
	}
	if written {
		p.startTasks(&out)
		return
	}
	unapplied := out.Proposals
	out.Proposals = nil
	p.startTasks(&out)
	p.fallSick()
	for _, proposal := range unapplied {
		p.node.Concluded(proposal.ID, p.member.state)
	}
	p.flush()
}

// write appends records to the file. One that fails leaves some of them there,
// and of a torn one nothing that counts.
func (p *process) write(records []journal.Record) (ok bool) {
	if !p.setup.Options.Retained {
		records = slices.Clone(records)
		for i := range records {
			records[i].Changes = slices.Clone(records[i].Changes)
		}
	}
	switch {
	case len(records) == 0:
	case p.sick:
		p.unwritten = append(p.unwritten, records...)
	case p.full || p.doomed:
		whole := p.IntN(len(records))
		p.file, p.unwritten = append(p.file, records[:whole]...), slices.Clone(records[whole:])
		if p.doomed {
			p.crash(p.machine)
		}
		return false
	default:
		p.file = append(p.file, records...)
	}
	return true
}

func (p *process) fallSick() {
	p.tracef("%v cannot write its journal", p.machine)
	p.sick, p.oblivious = true, false
	p.node.SetSick(true)
	for _, e := range p.links() {
		e.close()
	}
}

func (p *process) heal() {
	if p.sick && !p.full {
		p.file, p.unwritten, p.sick = append(p.file, p.unwritten...), nil, false
		p.node.SetSick(false)
	}
}

func (p *process) startTasks(out *core.Output) {
	for _, note := range out.Notes {
		if p.tracing() {
			p.tracef("%v logs: %s", p.machine, note.Text)
		}
	}
	for _, proposal := range out.Proposals {
		p.raft.propose(p, proposal)
	}
	if analysis := out.Analysis; analysis != nil {
		plan := analysis.Run()
		p.watch.planned(analysis.Cut, &plan)
		p.After(p.vary(p.setup.Hop), func() { p.post(func() { p.node.Analysed(analysis, plan) }) })
	}
	if out.StepDown != 0 {
		heir := p.byID(out.StepDown)
		p.After(p.vary(p.setup.Hop), func() {
			if p.raft.leader == p {
				p.raft.elect(heir.process)
			}
		})
	}
}
