package election

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/peer"
)

// Founding takes three rounds of calls to every known node.
//
//  1. A survey. The founder is the lowest id of those that were given
//     BootstrapExpect. Meeting a node that has a cluster ends the attempt.
//  2. Votes. Each node backs one founder at a time, so two that know of
//     different nodes do not both go on and split the rest between them.
//  3. The founder draws the cluster's id, which every node that it calls takes
//     for good. With enough of those, it alone bootstraps Raft.
//
// Enough is BootstrapExpect nodes, among them a majority of the entries in Join.
// No node takes two ids, so nodes with the same Join cannot form two clusters,
// however many start at once and however the network is cut.

const (
	voteLasts    = 3 * time.Second
	queryTimeout = time.Second
	tryEvery     = 250 * time.Millisecond

	// A node listens before it founds a cluster alone: at least until every peer
	// on a quick network has called, and for a default lease if it has a marker.
	minListen    = peer.MaxRedial * 3 / 2
	markedListen = 30 * time.Second
)

type query struct {
	Founder wire.NodeID `json:"founder,omitempty"` // asks for a vote
}

type reply struct {
	Cluster datadir.ClusterID `json:"cluster"`
	Expect  int               `json:"expect"`
	Voted   bool              `json:"voted"`
}

// founderVote is the founder that this node backs for now.
type founderVote struct {
	mu      sync.Mutex
	founder wire.NodeID
	until   time.Time
}

func (v *founderVote) give(founder wire.NodeID) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.founder != founder && time.Now().Before(v.until) {
		return false
	}
	v.founder, v.until = founder, time.Now().Add(voteLasts)
	return true
}

// founder forms a new cluster, if this node is the one to do it.
type founder struct {
	*member
	dir    *datadir.Dir
	expect int // Config.BootstrapExpect
	// alone means that the node was given nobody to join or to wait for.
	alone    bool
	started  time.Time
	listen   time.Duration // for a former cluster, before founding alone
	marker   marker
	campaign func()
	vote     founderVote
}

func newFounder(m *member, config Config, campaign func()) *founder {
	f := &founder{
		member: m, dir: config.Dir, expect: config.BootstrapExpect, campaign: campaign,
		alone: len(config.Join) == 0 && config.BootstrapExpect <= 1, started: time.Now(),
	}
	// Nobody can be calling a port that the system has just picked.
	if f.alone && !strings.HasSuffix(config.Bind, ":0") {
		f.listen = max(config.ListenFirst, minListen)
		f.marker = markerFor(config.MarkerDir, m.port.Self().Addr)
	}
	return f
}

// try founds the cluster if it can. It returns why the node has none, or "".
// Seeds has the nodes that answer at each entry of Join.
func (f *founder) try(seeds [][]wire.NodeID) (obstacle string) {
	switch {
	case f.dir.Cluster() != 0 && !f.mayFound():
		return "no leader has added this node: start a majority of its cluster's voters, or if they are gone for good, run lockd cluster recover on one that is left"
	case !f.mayFound() || !f.alone && f.expect == 0:
		return "no leader has added this node: check --join, and give a new cluster --bootstrap-expect"
	case f.port.Refusal() != "":
		return "it founds no cluster while it cannot talk to a node that may have one"
	case f.alone:
		return f.foundAlone()
	}
	return f.foundTogether(seeds)
}

// nextTry returns how soon try should be called again.
func (f *founder) nextTry() time.Duration {
	if left := f.listen - time.Since(f.started); left > 0 {
		return min(left, tryEvery)
	}
	return tryEvery
}

// mayFound reports whether this node knows of no cluster but one that it has
// begun to found itself.
func (f *founder) mayFound() bool {
	cluster := f.dir.Cluster()
	return len(f.servers()) == 0 && len(f.dir.Identity().Rejoin) == 0 && (cluster == 0 || cluster.Founder() == f.self)
}

// foundAlone founds a cluster of one, unless this is the first node of a larger
// one, wiped. It has no Join to ask, but the others keep calling its address,
// so it listens for them first.
func (f *founder) foundAlone() (obstacle string) {
	switch listened := time.Since(f.started); {
	case listened < markedListen && f.marker.isSet():
		return fmt.Sprintf("a node at this address was in a larger cluster, so this one waits %v for that to call; if it is gone, delete %s", markedListen, f.marker)
	case listened < f.listen:
		return "it is listening for a cluster that had this address, before it founds its own"
	}
	err := f.dir.Update(func(identity *datadir.Identity) {
		if f.dir.Cluster() == 0 {
			identity.Cluster, identity.FoundedAlone = datadir.NewCluster(f.self), true
		}
	})
	if err == nil && f.mayFound() {
		err = f.bootstrap([]wire.NodeID{f.self})
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

// keepMarker leaves word for this node's successor, should it be wiped.
func (f *founder) keepMarker() {
	if err := f.marker.set(len(f.voters()) > 1); err != nil {
		f.log.Warn("cannot note that this node has peers, so if it is wiped it may found a cluster before they call; give it --join", "reason", err)
		f.marker = ""
	}
}

// foundTogether makes the three rounds of calls.
func (f *founder) foundTogether(seeds [][]wire.NodeID) (obstacle string) {
	replies := f.poll(query{})
	if f.dir.Cluster() == 0 {
		if obstacle := f.shortfall(replies, seeds); obstacle != "" {
			return obstacle
		}
		for id, r := range replies {
			if r.Expect > 0 && id < f.self {
				return fmt.Sprintf("node %v is to found the cluster", id)
			}
		}
		votes := f.poll(query{Founder: f.self})
		for id := range replies {
			if !votes[id].Voted {
				return "another node is founding the cluster"
			}
		}
		if _, err := f.dir.Enlist(datadir.NewCluster(f.self)); err != nil {
			return err.Error()
		}
		replies = f.poll(query{})
	}
	if !f.mayFound() {
		return ""
	}
	maps.DeleteFunc(replies, func(_ wire.NodeID, r reply) bool { return r.Cluster != f.dir.Cluster() })
	if obstacle := f.shortfall(replies, seeds); obstacle != "" {
		return obstacle
	}
	if err := f.bootstrap(slices.Sorted(maps.Keys(replies))); err != nil {
		return err.Error()
	}
	return ""
}

// shortfall says why the nodes that replied are too few to found a cluster.
func (f *founder) shortfall(replies map[wire.NodeID]reply, seeds [][]wire.NodeID) string {
	expect := 0
	for _, r := range replies {
		expect = max(expect, r.Expect)
	}
	if len(replies) < expect {
		return fmt.Sprintf("found %d of the %d nodes that --bootstrap-expect asks for", len(replies), expect)
	}
	if !slices.Contains(slices.Concat(seeds...), f.self) {
		seeds = append(slices.Clip(seeds), []wire.NodeID{f.self})
	}
	present := 0
	for _, ids := range seeds {
		if slices.ContainsFunc(ids, func(id wire.NodeID) bool { _, ok := replies[id]; return ok }) {
			present++
		}
	}
	if !isMajority(present, len(seeds)) {
		return "too few of the --join addresses answer to rule out that a cluster exists already"
	}
	return ""
}

func (f *founder) bootstrap(voters []wire.NodeID) error {
	var configuration raft.Configuration
	for _, id := range voters {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: serverID(id), Address: serverAddress(id)})
	}
	if err := await(f.ctx, f.raft.BootstrapCluster(configuration)); err != nil {
		return fmt.Errorf("found the cluster: %w", err)
	}
	f.log.Debug("founded a cluster", "cluster", f.dir.Cluster(), "voters", len(voters))
	f.campaign()
	return nil
}

// poll puts a query to every known node, this one included.
func (f *founder) poll(q query) map[wire.NodeID]reply {
	replies := map[wire.NodeID]reply{f.self: f.replyTo(q)}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, contact := range f.port.Contacts() {
		calls.Go(func() {
			r, err := f.ask(contact.ID, q)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				replies[contact.ID] = r
			}
		})
	}
	calls.Wait()
	return replies
}

func (f *founder) ask(id wire.NodeID, q query) (r reply, err error) {
	conn, err := f.port.Dial(f.ctx, id, peer.Query)
	if err != nil {
		return r, err
	}
	defer conn.Close()
	if err := errors.Join(conn.SetDeadline(time.Now().Add(queryTimeout)), peer.WriteMessage(conn, q)); err != nil {
		return r, err
	}
	err = peer.ReadMessage(conn, &r)
	return r, err
}

func (f *founder) replyTo(q query) reply {
	return reply{Cluster: f.dir.Cluster(), Expect: f.expect, Voted: q.Founder != 0 && f.vote.give(q.Founder)}
}

func (f *founder) answerQueries() {
	var answers sync.WaitGroup
	defer answers.Wait()
	for {
		select {
		case <-f.ctx.Done():
			return
		case conn := <-f.port.Incoming(peer.Query):
			answers.Go(func() {
				defer conn.Close()
				var q query
				err := errors.Join(conn.SetDeadline(time.Now().Add(queryTimeout)), peer.ReadMessage(conn, &q))
				if err == nil {
					_ = peer.WriteMessage(conn, f.replyTo(q)) // the caller asks again
				}
			})
		}
	}
}
