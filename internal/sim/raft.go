package sim

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/sim/sched"
)

// raft models what Raft promises, and no more: one log, which only a leader with
// a majority can add to. Each node hears of changes late, so a deposed leader
// goes on proposing, and never learns what became of its last proposals.
type raft struct {
	*Cluster
	state  ledger.State
	voters []wire.NodeID // never changed in place

	leader   *process // nil between terms
	term     int
	electing bool
	// limbo is what the last leader had replicated but not committed. The next
	// one may or may not commit it.
	limbo []ledger.Command

	stalled bool // by a script: proposals wait in backlog
	backlog []func()
}

// raftMember is what one process has of Raft.
type raftMember struct {
	state    ledger.State
	term     int              // the last in which it led
	standing cluster.Standing // the latest on its way in news
	news     sched.Channel
}

// quorate reports whether p can talk with a majority of the voters.
func (r *raft) quorate(p *process) bool {
	votes := 0
	for _, id := range r.voters {
		if connected(p, r.byID(id).process) {
			votes++
		}
	}
	return votes > len(r.voters)/2 && slices.Contains(r.voters, p.id)
}

// review holds an election after a while, if there is then need of one.
func (r *raft) review() {
	if r.leader != nil && !r.leader.alive() {
		r.leader = nil
	}
	r.announce()
	if r.electing || r.leader != nil && r.quorate(r.leader) {
		return
	}
	r.electing = true
	delay := r.setup.Silence
	if r.term == 0 {
		delay = 4 * r.setup.Hop
	}
	r.After(r.vary(delay), func() {
		r.electing = false
		if r.leader != nil && r.quorate(r.leader) {
			return
		}
		r.leader = nil
		first := 0
		if r.setup.Jitter {
			first = r.IntN(len(r.machines))
		}
		for i := 0; i < len(r.machines) && r.leader == nil; i++ {
			r.elect(r.machines[(first+i)%len(r.machines)].process)
		}
		r.announce()
	})
}

// elect begins a term, if p can win it.
func (r *raft) elect(p *process) {
	if !r.quorate(p) {
		return
	}
	r.setOblivious(p, false) // nobody wins an election without knowing of it
	r.leader = nil
	r.announce()
	for _, command := range r.limbo {
		if !r.setup.Jitter || r.Percent(60) {
			r.commit(command)
		}
	}
	r.tracef("%v wins an election", p.machine)
	r.term++
	r.counts.Elections++
	r.limbo, r.leader = nil, p
	p.member.term, p.member.state = r.term, r.state
	r.announce()
}

// announce sends each process its standing, if that has changed.
func (r *raft) announce() {
	for _, m := range r.machines {
		p := m.process
		if p == nil || p.oblivious {
			continue
		}
		was := p.member.standing
		standing := cluster.Standing{Voters: was.Voters, Leading: p == r.leader}
		if p == r.leader || connected(p, r.leader) {
			standing.Leader, standing.Voters = r.leader.id, r.voters
		}
		if standing.Leader == was.Leader && standing.Leading == was.Leading && slices.Equal(standing.Voters, was.Voters) {
			continue
		}
		delay := r.setup.Hop
		if was.Leading && !standing.Leading && !r.quorate(p) {
			delay = r.setup.Silence
		}
		p.member.standing = standing
		p.member.news.Send(r.Scheduler, r.vary(delay), func() {
			p.post(func() { p.node.Elected(standing, p.member.state) })
		})
	}
}

func (r *raft) propose(p *process, id uint64, command ledger.Command) {
	r.watch.proposed(&command)
	land := func() {
		switch {
		case p == r.leader && r.quorate(p):
			r.commit(command)
			p.member.state = r.state
		case p == r.leader || r.leader == nil && p.member.term == r.term:
			r.leader, r.limbo = nil, append(r.limbo, command)
			r.review()
		}
		r.After(r.vary(r.setup.Hop), func() { p.post(func() { p.node.Concluded(id, p.member.state) }) })
	}
	if r.stalled {
		r.backlog = append(r.backlog, land)
	} else {
		r.After(r.vary(r.setup.Hop), land)
	}
}

func (r *raft) commit(command ledger.Command) {
	before := r.state
	var events []wire.Event
	r.state, events = before.Apply(command)
	if r.tracing() {
		r.tracef("raft commits %s", r.describeCommand(&command))
	}
	r.watch.committed(&before, &r.state, events)
	if r.ambush != nil && r.leader != nil && (command.Propose != nil || command.Activate != nil || command.Judge != nil) {
		r.ambush(r.leader)
	}
}

// setVoter adds or removes a voter, once there is a leader who can.
func (r *raft) setVoter(m *machine, votes bool) {
	if r.leader == nil || !r.quorate(r.leader) || votes && !connected(r.leader, m.process) && !m.retired {
		r.After(r.setup.Silence, func() { r.setVoter(m, votes) })
		return
	}
	r.tracef("raft makes %v a voter: %v", m, votes)
	r.voters = slices.DeleteFunc(slices.Clone(r.voters), func(id wire.NodeID) bool { return id == m.id })
	if votes && !m.retired {
		r.voters = append(r.voters, m.id)
		slices.Sort(r.voters)
	}
	r.review()
}
