package election

import (
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/peer"
)

const rolledBackAdvice = "this node's data directory does not match what the other nodes remember, as after a restore from a backup, " +
	"so it does not vote. It rejoins as a new node once a majority of the voters works without it: start them all. " +
	"If they are gone for good, run lockd cluster recover on one that is left"

// guard keeps a data directory that was rolled back, copied or superseded from
// taking part. It judges the other nodes in each handshake, and acts on their
// verdicts on this one. Its loops are in rollback.go.
type guard struct {
	*member
	dir       *datadir.Dir
	unfit     *reasons
	onRestart func(Restart)
	// mayRejoin reports whether the node, if it was removed, is to join as a new one.
	mayRejoin func() bool

	others    progressBook
	savedTerm func() uint64 // Raft's own may not be on disk yet
	start     peer.Progress // what the directory had when this process started

	checked    atomic.Bool // the other nodes have had their chance to object
	rolledBack atomic.Bool
	ended      atomic.Bool // this process has asked for a restart
}

var _ peer.Guard = (*guard)(nil)

func newGuard(m *member, dir *datadir.Dir, unfit *reasons, onRestart func(Restart)) *guard {
	g := &guard{member: m, dir: dir, unfit: unfit, onRestart: onRestart}
	g.others.reports = map[wire.NodeID]report{}
	if err := dir.ReadJSON(datadir.ProgressFile, &g.others.reports); err != nil {
		g.log.Warn("cannot read how far the other nodes had come", "file", datadir.ProgressFile, "reason", err)
	}
	if dir.Identity().RolledBack {
		g.holdBack()
	}
	return g
}

// noteStart is called once Raft is open, before any handshake.
func (g *guard) noteStart(savedTerm func() uint64) {
	g.savedTerm = savedTerm
	g.start = peer.Progress{Term: savedTerm(), Index: g.raft.LastIndex()}
	g.checked.Store(len(except(g.voters(), g.self)) == 0)
}

func (g *guard) Status(other wire.NodeID) peer.Status {
	voters := g.voters()
	_, counted := g.servers()[other]
	rolledBack := g.rolledBack.Load()
	cleared := g.checked.Load() && !rolledBack && !g.ended.Load()
	return peer.Status{
		Cleared: cleared, RolledBack: rolledBack, Start: g.start, Now: g.progress(), CountsYou: counted,
		WorksWithoutYou: cleared && g.leader() != 0 && isMajority(len(g.linked(except(voters, other))), len(voters)),
	}
}

func (g *guard) progress() peer.Progress {
	return peer.Progress{Term: g.savedTerm(), Index: min(g.raft.CommitIndex(), g.raft.LastIndex())}
}

func (g *guard) Judge(other peer.Hello) peer.Verdict {
	switch {
	case !g.others.isRolledBack(other):
		if other.Status.Cleared {
			g.note(other)
		}
		return ""
	case other.Status.WorksWithoutYou && !g.Status(other.From.ID).WorksWithoutYou:
		// A majority has gone on from older backups than this node's. It is then
		// this node's log that does not fit.
		g.holdBack()
		return ""
	}
	return peer.RolledBack
}

func (g *guard) note(other peer.Hello) {
	news := g.others.note(other)
	if news {
		g.changed.raise()
	}
}

func (g *guard) TurnedAway(answer peer.Hello) {
	switch answer.Verdict {
	case peer.RolledBack:
		g.holdBack()
	case peer.Copy:
		g.end(datadir.ErrCopy.Error(), Restart{}, func(identity *datadir.Identity) { identity.Copy = true })
	case peer.Replaced:
		g.retire("this node's cluster has been recovered without it", answer.From.Addr)
	case peer.Removed:
		if g.mayRejoin() {
			g.retire("this node was removed from the cluster before it started", answer.From.Addr)
			return
		}
		g.stop("removed", "this node was removed from the cluster: stop it, or empty its data directory to join as a new node")
	default:
		g.log.Debug("turned away for a reason that this release does not know", "by", answer.From.Name, "reason", string(answer.Verdict))
	}
}

// Claimed acts only on a node that founded its cluster alone. Any other was told
// of its cluster by the operator.
func (g *guard) Claimed(caller peer.Hello) {
	identity := g.dir.Identity()
	why := fmt.Sprintf("this node founded cluster %v on an empty directory, but its name and address belong to cluster %v, of which %q at %v has called",
		g.dir.Cluster(), caller.Cluster.ID, caller.From.Name, caller.From.Addr)
	switch {
	case !identity.FoundedAlone:
	case len(except(g.voters(), g.self)) == 0:
		g.retire(why, caller.From.Addr)
	case caller.Cluster.Founded <= identity.Founded:
		g.stop("two clusters", fmt.Sprintf("an older cluster, %v, has a member with this node's name and address, and both clusters may grant the same locks. "+
			"Stop every node of this cluster, %v, empty their data directories and start them with --join; or stop the older cluster and restart this node",
			caller.Cluster.ID, g.dir.Cluster()))
	}
}

// stop makes this node unfit for as long as its process runs.
func (g *guard) stop(topic, why string) {
	news := g.unfit.set(topic, why)
	if news {
		g.log.Error("this node grants nothing", "reason", why)
	}
}

// holdBack keeps a rolled-back node out of Raft. That outlasts a restart, after
// which the node that noticed may be down.
func (g *guard) holdBack() {
	already := g.rolledBack.Swap(true)
	if already {
		return
	}
	g.stop("rolled back", rolledBackAdvice)
	if err := g.dir.Update(func(identity *datadir.Identity) { identity.RolledBack = true }); err != nil {
		g.log.Error("cannot note that the data directory was rolled back", "reason", err)
	}
}

// retire gives up this node's id. Its successor joins the cluster at addr.
func (g *guard) retire(why string, addr netip.AddrPort) {
	why += fmt.Sprintf("; it sets its files aside in %s and rejoins as a new node", g.dir.SetAsidePath(g.self))
	g.end(why, Restart{}, func(identity *datadir.Identity) { identity.Retired, identity.Rejoin = true, []netip.AddrPort{addr} })
}

// end stops this node, notes in its directory what the next start must do, and
// asks for that start.
func (g *guard) end(why string, restart Restart, note func(*datadir.Identity)) {
	already := g.ended.Swap(true)
	if already {
		return
	}
	g.stop("ended", why)
	g.port.Isolate()
	if err := g.dir.Update(note); err != nil {
		g.stop("ended", fmt.Sprintf("%s; but it cannot write its data directory (%v): mend that and restart it", why, err))
		return
	}
	if g.onRestart != nil {
		g.onRestart(restart)
	}
}

// keepProgress saves what the other nodes report.
func (g *guard) keepProgress() {
	repeat(g.ctx, g.changed, time.Second, func() {
		servers := g.servers()
		reports := g.others.takeUnsaved(func(id wire.NodeID) bool {
			_, isServer := servers[id]
			_, known := g.port.Contact(id)
			return isServer || known
		})
		if reports == nil {
			return
		}
		if err := g.dir.WriteJSON(datadir.ProgressFile, reports); err != nil {
			g.log.Debug("cannot save how far the other nodes have come", "reason", err)
		}
	})
}
