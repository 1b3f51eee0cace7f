package sim

import (
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/protocol"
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

	writer   writer
	received protocol.Inbox

	paused, leaving bool
	oblivious       bool // it notices no broken link, and no election

	snapshots uint64
	lastStep  time.Duration
	spins     int           // steps at that same time
	served    time.Duration // how long it has served in views, as its leases count time
}

const (
	maxMachines = 64
	maxSpins    = 10_000
	// maxDrift is how many parts per million a clock may be off. Clients allow for it.
	maxDrift = 20_000
	// firstEpoch is when sessions say that they started.
	firstEpoch = wire.Instant(1_000_000_000 * time.Second)
)

func (c *Cluster) start(m *machine) {
	if m.process != nil || m.retired {
		return
	}
	c.tracef("%v starts", m)
	p := &process{Cluster: c, machine: m, boot: uint64(m.id) << 40, epoch: c.setup.Epoch, wakeAt: check.Never}
	if c.setup.Drift {
		p.epoch += wire.Instant(c.Between(-time.Hour, time.Hour))
		p.ppm = int64(c.IntN(3)-1) * maxDrift
	}
	options := c.setup.Options
	p.boot = c.Uint64() //plant:skip restart-resumes-the-view
	options.ID, options.Boot, options.Name = m.id, p.boot, m.name
	store, size := m.disk.load(options.FillChanges)
	p.writer.process, p.node = p, core.New(options, world{p}, store, size, p.clock())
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
	p.inbox = append(p.inbox, input)
	if p.stepDue {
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
	p.spins++
	if p.Now() > p.lastStep {
		p.spins = 0
	} else if p.spins > maxSpins {
		p.broke(check.RuleDrains, "%v asks to be woken again and again", p.machine)
	}
	if p.node.Cluster().Serving {
		p.served += p.Now() - p.lastStep
	}
	p.lastStep = p.Now()
	p.node.Advance(p.clock())
	for i := 0; i < len(p.inbox); i++ {
		p.inbox[i]()
	}
	p.inbox, p.stepDue = p.inbox[:0], false
	p.node.Flush()
	p.watch.noteCuts(p)
	p.received.Reset()
	switch at := max(p.when(p.node.Deadline()), p.Now()); {
	case p.leaving && p.node.Health().HandedOver():
		p.writer.close()
		p.crash(p.machine)
	case at < p.wakeAt:
		p.wakeAt = at
		p.At(at, p.wake)
	}
}
