package election

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/peer"
)

const (
	// firstCheck is the longest that a restarted node waits for the others to
	// object, before it takes part.
	firstCheck = time.Second
	// reportEvery is how soon a node tells the others of its progress. A rollback
	// by less than this may go unnoticed.
	reportEvery = 250 * time.Millisecond
)

// run lets the other nodes object to this one, and then keeps them up to date
// with its progress. While there is no leader it looks for a way out of a rollback.
func (g *guard) run() {
	ctx, cancel := context.WithTimeout(g.ctx, firstCheck)
	g.knock(ctx, g.port.Contacts())
	cancel()
	g.checked.Store(true)

	var reported peer.Progress
	for g.ctx.Err() == nil && !g.ended.Load() {
		rolledBack := g.rolledBack.Load()
		if rolledBack {
			g.port.Isolate()
		}
		if now := g.progress(); rolledBack || g.leader() == 0 {
			g.resolveRollback(g.knock(g.ctx, g.port.Contacts()))
		} else if now != reported {
			reported = now
			g.knock(g.ctx, slices.DeleteFunc(g.port.Contacts(), func(contact peer.Contact) bool { return !g.port.Linked(contact.ID) }))
		}
		sleep(g.ctx, reportEvery, nil)
	}
}

// knock shakes hands with the nodes, and returns the answers from this cluster,
// whatever their verdicts.
func (g *guard) knock(ctx context.Context, contacts []peer.Contact) map[wire.NodeID]peer.Hello {
	answers := map[wire.NodeID]peer.Hello{}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, contact := range contacts {
		calls.Go(func() {
			conn, answer, err := g.port.DialAddr(ctx, contact.Addr, contact.ID, peer.Knock)
			if err == nil {
				conn.Close()
			}
			if answer.From.ID == contact.ID && answer.Cluster.ID == g.dir.Cluster() {
				mu.Lock()
				defer mu.Unlock()
				answers[contact.ID] = answer
			}
		})
	}
	calls.Wait()
	return answers
}

// resolveRollback ends the wait of rolled-back nodes in one of two ways. If the
// others work without this one, it rejoins them as a new node. If they never
// can, one node recovers the cluster, and the others then rejoin that.
func (g *guard) resolveRollback(answers map[wire.NodeID]peer.Hello) {
	own := g.Status(0)
	statuses := map[wire.NodeID]peer.Status{g.self: own}
	for id, answer := range answers {
		if own.RolledBack && answer.Status.WorksWithoutYou {
			g.retire("this node's data directory was rolled back", answer.From.Addr)
			return
		}
		statuses[id] = answer.Status
	}
	if whoRecovers(g.voters(), statuses) == g.self {
		g.end("too many of the voters' data directories were rolled back for the rest to make a majority; this node has come furthest, so it recovers the cluster",
			Restart{Recover: true}, func(*datadir.Identity) {})
	}
}

// whoRecovers returns the voter that has come furthest, if all have answered and
// those that were not rolled back are no majority. Otherwise it returns 0. Every
// node gets the same result, since without a majority none makes progress.
func whoRecovers(voters []wire.NodeID, statuses map[wire.NodeID]peer.Status) wire.NodeID {
	var furthest wire.NodeID
	var furthestIndex uint64
	sound := 0
	for _, id := range voters {
		status, answered := statuses[id]
		if !answered {
			return 0
		}
		if !status.RolledBack {
			sound++
		}
		if index := max(status.Start.Index, status.Now.Index); index > furthestIndex {
			furthest, furthestIndex = id, index
		}
	}
	if isMajority(sound, len(voters)) {
		return 0
	}
	return furthest
}
