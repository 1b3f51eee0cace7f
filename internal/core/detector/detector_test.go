package detector

import (
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/waitgraph"
)

func TestMovesInVainDoNotMakeTheNodeSpin(t *testing.T) {
	c := &cluster.State{Now: wire.Instant(time.Hour), Serving: true}
	c.Standing.Leading = true
	d := New(c, &cluster.Timing{}, &wire.Stats{}, 0)
	d.Trigger()
	for rounds := 0; d.Deadline() <= c.Now; rounds++ {
		if rounds > 1000 {
			t.Fatal("rounds follow each other without a pause")
		}
		d.round.analysis = &Analysis{Cut: &waitgraph.Cut{Reports: make([]waitgraph.Report, 1)}}
		d.Analysed(d.round.analysis, waitgraph.Plan{Moves: make([]waitgraph.WaitRef, 1), Again: true})
		d.round = round{} // the move has been ordered and answered
	}
}
