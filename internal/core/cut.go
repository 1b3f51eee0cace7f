package core

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
	"github.com/lockd/lockd/snapshot"
	"github.com/lockd/lockd/waitgraph"
)

// cuts is this node's part in the snapshots of the current view. Any member can
// begin one: the detector for a round, and others for their clients.
type cuts struct {
	recorder  *snapshot.Recorder[waitgraph.Report, waitgraph.InFlight]
	collector *snapshot.Collector[waitgraph.Report]
	begun     []begunCut
	strangers []wire.SessionID // that the latest marker asks about

	suspicion bool // a wait has begun here that the detector has not been told of
	// triggerSent holds back further triggers until the detector's next marker,
	// whose cut will show all the waits that they would have told of.
	triggerSent bool
}

type begunCut struct {
	id    snapshot.ID
	at    wire.Instant
	asker *errand // nil for the detector's
}

func (c *cuts) newView(n *Node) {
	c.recorder = snapshot.NewRecorder[waitgraph.Report, waitgraph.InFlight](n.view.peers, n.recordState)
	c.collector = snapshot.NewCollector[waitgraph.Report](len(n.view.peers) + 1)
	c.triggerSent = false
}

// abandonCuts has the clients' snapshots begun again in the next view.
func (n *Node) abandonCuts() {
	for _, cut := range n.cuts.begun {
		if cut.asker != nil {
			n.park(cut.asker)
		}
	}
	n.cuts = cuts{}
}

func (n *Node) recordState(id snapshot.ID) waitgraph.Report {
	if id.Initiator == n.standing.Leader {
		n.cuts.triggerSent = false
	}
	report := n.locks.Report()
	report.Sources, report.Parties = n.sources.report(), n.locks.Parties(n.cuts.strangers)
	return report
}

func (n *Node) recordInFlight(from wire.NodeID, m *lockmgr.Message) {
	if n.cuts.recorder.Recording() {
		n.cuts.recorder.Message(from, waitgraph.InFlight{From: from, Kind: m.Kind.String(), Request: m.ID, Claims: slices.Clone(m.Claims)})
	}
}

func (n *Node) nextCutID() snapshot.ID {
	return snapshot.ID{Initiator: n.ID, Number: n.stats.Snapshots + 1}
}

func (n *Node) startCut(asker *errand) {
	cut := begunCut{id: n.nextCutID(), at: n.now}
	if asker != nil {
		cut.asker = new(*asker)
	}
	n.stats.Snapshots++
	n.cuts.begun = append(n.cuts.begun, cut)
	n.cuts.strangers = n.detector.strangers
	done := n.cuts.recorder.Start(cut.id)
	n.sendMarkers(cut.id)
	n.finishRecording(done)
}

// sendMarkers must follow the recording of the state with no lock message between.
func (n *Node) sendMarkers(id snapshot.ID) {
	for _, peer := range n.view.peers {
		n.link(peer).send(Message{Kind: KindMarker, View: n.config.Active.Number, Snapshot: &id, Strangers: n.cuts.strangers})
	}
}

func (n *Node) onMarker(from wire.NodeID, id snapshot.ID, strangers []wire.SessionID) {
	n.cuts.strangers = strangers
	first, done := n.cuts.recorder.Marker(id, from)
	if first {
		n.sendMarkers(id)
	}
	n.finishRecording(done)
}

func (n *Node) finishRecording(done *snapshot.Local[waitgraph.Report, waitgraph.InFlight]) {
	if done == nil {
		return
	}
	report := done.State
	report.InFlight = make([]waitgraph.InFlight, len(done.InFlight))
	for i, received := range done.InFlight {
		report.InFlight[i] = received.Message
	}
	if done.ID.Initiator == n.ID {
		n.onReport(done.ID, report)
		return
	}
	n.link(done.ID.Initiator).send(Message{Kind: KindReport, View: n.config.Active.Number, Snapshot: &done.ID, Report: &report})
}

func (n *Node) onReport(id snapshot.ID, report waitgraph.Report) {
	reports := n.cuts.collector.Add(id, report)
	if reports == nil {
		return
	}
	i := slices.IndexFunc(n.cuts.begun, func(c begunCut) bool { return c.id == id })
	begun := n.cuts.begun[i]
	n.cuts.begun = slices.Delete(n.cuts.begun, i, i+1)

	slices.SortFunc(reports, func(a, b waitgraph.Report) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node))
	})
	cut := &waitgraph.Cut{ID: id.String(), View: n.config.Active.Number, Time: begun.at, Reports: reports}
	if begun.asker != nil {
		n.holdResult(begun.asker.caller, &Result{Cut: cut}, nil)
	} else {
		n.detector.onCut(n, id, cut)
	}
}

// passOnSuspicion tells the detector that a cycle may have closed.
func (n *Node) passOnSuspicion() {
	c := &n.cuts
	if !c.suspicion || !n.view.serving {
		return
	}
	c.suspicion = false
	switch leader := n.standing.Leader; {
	case leader == n.ID:
		n.detector.triggered = true
	case !c.triggerSent && slices.Contains(n.view.peers, leader):
		c.triggerSent = true
		n.link(leader).send(Message{Kind: KindTrigger, View: n.config.Active.Number})
	}
}
