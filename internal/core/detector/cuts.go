package detector

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/lockmgr"
	"github.com/lockd/lockd/snapshot"
	"github.com/lockd/lockd/waitgraph"
)

// Cuts is a member's part in the snapshots of the view that it serves. Any member
// can begin one: the detector for a round, and the others for their clients.
type Cuts struct {
	cluster *cluster.State
	stats   *wire.Stats
	report  func(describe []wire.SessionID) waitgraph.Report
	done    func(Cut)

	recorder  *snapshot.Recorder[waitgraph.Report, waitgraph.InFlight]
	collector *snapshot.Collector[waitgraph.Report]
	begun     []Cut
	describe  []wire.SessionID // the sessions that the latest marker asks about

	// triggerSent holds back further triggers until the detector's next marker,
	// whose cut will show all the waits that they would have told of.
	triggerSent bool
}

// Cut is a snapshot that this node began.
type Cut struct {
	ID    snapshot.ID
	Asker *lockmgr.Caller // nil for the detector's own
	Graph *waitgraph.Cut
}

// NewCuts returns Cuts that take this node's share of a snapshot from report, and
// hand done each complete one.
func NewCuts(c *cluster.State, stats *wire.Stats, report func(describe []wire.SessionID) waitgraph.Report, done func(Cut)) *Cuts {
	return &Cuts{cluster: c, stats: stats, report: report, done: done}
}

// Start begins a view.
func (c *Cuts) Start() {
	c.recorder = snapshot.NewRecorder[waitgraph.Report, waitgraph.InFlight](c.cluster.Peers, c.record)
	c.collector = snapshot.NewCollector[waitgraph.Report](len(c.cluster.Peers) + 1)
	c.triggerSent = false
}

// Stop ends a view, and returns the clients whose snapshots were not complete.
func (c *Cuts) Stop() (askers []lockmgr.Caller) {
	for _, cut := range c.begun {
		if cut.Asker != nil {
			askers = append(askers, *cut.Asker)
		}
	}
	c.recorder, c.collector, c.begun, c.describe = nil, nil, nil, nil
	return askers
}

// NextID returns the id of the next snapshot that this node begins.
func (c *Cuts) NextID() snapshot.ID {
	return snapshot.ID{Initiator: c.cluster.ID, Number: c.stats.Snapshots + 1}
}

// Begin begins a snapshot that is to describe some sessions, wherever they live.
func (c *Cuts) Begin(asker *lockmgr.Caller, describe []wire.SessionID) {
	id := c.NextID()
	c.stats.Snapshots++
	c.begun = append(c.begun, Cut{id, asker, &waitgraph.Cut{ID: id.String(), View: c.cluster.View(), Time: c.cluster.Now}})
	c.describe = describe
	local := c.recorder.Start(id)
	c.sendMarkers(id)
	c.finishRecording(local)
}

func (c *Cuts) record(id snapshot.ID) waitgraph.Report {
	if id.Initiator == c.cluster.Standing.Leader {
		c.triggerSent = false
	}
	return c.report(c.describe)
}

// sendMarkers must follow the recording of the state with no lock message between.
func (c *Cuts) sendMarkers(id snapshot.ID) {
	for _, peer := range c.cluster.Peers {
		c.cluster.Links.Send(peer, protocol.Message{Kind: protocol.KindMarker, View: c.cluster.View(), Snapshot: &id, Describe: c.describe})
	}
}

// Message takes a lock message that has just arrived.
func (c *Cuts) Message(from wire.NodeID, m *lockmgr.Message) {
	if c.recorder.Recording() {
		c.recorder.Message(from, waitgraph.InFlight{From: from, Kind: m.Kind.String(), Request: m.ID, Claims: slices.Clone(m.Claims)})
	}
}

// Marker takes a peer's marker.
func (c *Cuts) Marker(from wire.NodeID, id snapshot.ID, describe []wire.SessionID) {
	c.describe = describe
	first, local := c.recorder.Marker(id, from)
	if first {
		c.sendMarkers(id)
	}
	c.finishRecording(local)
}

func (c *Cuts) finishRecording(local *snapshot.Local[waitgraph.Report, waitgraph.InFlight]) {
	if local == nil {
		return
	}
	report := local.State
	report.InFlight = make([]waitgraph.InFlight, len(local.InFlight))
	for i, received := range local.InFlight {
		report.InFlight[i] = received.Message
	}
	if local.ID.Initiator == c.cluster.ID {
		c.Report(local.ID, report)
		return
	}
	report.Abbreviate()
	c.cluster.Links.Send(local.ID.Initiator, protocol.Message{Kind: protocol.KindReport, View: c.cluster.View(), Snapshot: &local.ID, Report: &report})
}

// Report takes one member's share of a snapshot that this node began.
func (c *Cuts) Report(id snapshot.ID, report waitgraph.Report) {
	reports := c.collector.Add(id, report)
	if reports == nil {
		return
	}
	i := slices.IndexFunc(c.begun, func(cut Cut) bool { return cut.ID == id })
	cut := c.begun[i]
	c.begun = slices.Delete(c.begun, i, i+1)
	cut.Graph.Reports = slices.SortedFunc(slices.Values(reports), func(a, b waitgraph.Report) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node))
	})
	c.done(cut)
}

// Trigger asks the detector, on another node, for a round.
func (c *Cuts) Trigger() {
	if leader := c.cluster.Standing.Leader; !c.triggerSent && slices.Contains(c.cluster.Peers, leader) {
		c.triggerSent = true
		c.cluster.Links.Send(leader, protocol.Message{Kind: protocol.KindTrigger, View: c.cluster.View()})
	}
}

// Elected tells that the detector may be on another node now.
func (c *Cuts) Elected() { c.triggerSent = false }
