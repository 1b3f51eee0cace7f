package core

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/detector"
	"github.com/lockd/lockd/internal/core/home"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/core/router"
	"github.com/lockd/lockd/lockmgr"
	"github.com/lockd/lockd/waitgraph"
)

// local is where the router's calls end and begin on this node. It gives each call
// to the part that answers it, and each answer to the part that asked.
type local struct {
	cluster  *cluster.State
	world    World
	home     *home.Home
	cuts     *detector.Cuts
	detector *detector.Detector
	answers  []Answer // for clients, since the last flush
}

// detectorConn is the connection of the detector's own queries.
const detectorConn = 0

func (l *local) Perform(call *router.Call) router.Outcome {
	switch {
	case call.Query == nil:
		return l.home.Call(call)
	case call.Query.IsAdmin():
		l.world.Administer(call.Caller, call.Query)
	case call.Query.Kind == protocol.QueryCut:
		l.cuts.Begin(new(call.Caller), l.detector.Describe())
	case call.Query.Kind != protocol.QueryHistory:
		return l.home.Query(call)
	case l.cluster.Standing.Leading:
		l.detector.AskHistory(call.Caller)
	default:
		l.home.Respond(call.Caller, &protocol.Result{}, ErrUnavailable)
	}
	return router.Taken
}

func (l *local) Hangup(session wire.SessionID, caller lockmgr.Caller) {
	l.home.Locks.Hangup(session, caller)
}

func (l *local) Disconnect(conn lockmgr.Conn) { l.home.Locks.Disconnect(conn) }

func (l *local) Answer(conn uint64, answer *wire.Answer, result *protocol.Result) {
	if conn == detectorConn {
		l.detector.OnResult(answer.ID, result)
	} else {
		l.answers = append(l.answers, Answer{conn, *answer, result})
	}
}

func (l *local) flushAnswers() {
	if len(l.answers) > 0 {
		l.world.Answer(l.answers)
		l.answers = protocol.Emptied(l.answers, protocol.MaxKept)
	}
}

func (l *local) report(describe []wire.SessionID) waitgraph.Report { return l.home.Report(describe) }

func (l *local) cutDone(cut detector.Cut) {
	if cut.Asker == nil {
		l.detector.OnCut(cut)
	} else {
		l.home.Respond(*cut.Asker, &protocol.Result{Cut: cut.Graph}, nil)
	}
}
