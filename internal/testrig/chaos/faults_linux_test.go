package chaos

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
)

// scene is what a fault strikes: a minority of the nodes, and the rest.
type scene struct {
	t              *testing.T
	few, rest, all []*proctest.Node
}

// fault does some harm, lets it last, and mends it.
type fault struct {
	name   string
	strike func(s scene, last func())
}

var (
	kill    = fault{"kill", func(s scene, last func()) { s.between(proctest.Kill, last, proctest.Restart, s.few) }}
	killAll = fault{"kill all", func(s scene, last func()) { s.between(proctest.Kill, last, proctest.Restart, s.all) }}
)

var faults = []fault{
	kill, killAll,
	{"freeze", func(s scene, last func()) { s.between(proctest.Freeze, last, proctest.Thaw, s.few) }},
	{"freeze the majority", func(s scene, last func()) { s.between(proctest.Freeze, last, proctest.Thaw, s.rest) }},
	{"restart", func(s scene, _ func()) { s.between(proctest.Stop, func() {}, proctest.Restart, s.few) }},
	{"restart all", func(s scene, _ func()) { s.between(proctest.Stop, func() {}, proctest.Restart, s.all) }},
	{"partition", func(s scene, last func()) { deafen(s.t, s.few, s.rest); s.cut(s.rest, s.few, last) }},
	{"deafen", func(s scene, last func()) { s.cut(s.few, s.rest, last) }},
	{"mute", func(s scene, last func()) { s.cut(s.rest, s.few, last) }},
	{"cut one link", func(s scene, last func()) { s.cut(s.few[:1], s.rest[:1], last) }},
	{"kill during a view change", func(s scene, last func()) {
		s.between(proctest.Kill, func() {
			time.Sleep(jitter(5 * time.Millisecond))
			s.between(proctest.Kill, last, proctest.Restart, s.rest[:1])
		}, proctest.Restart, s.few)
	}},
}

type action func(...*proctest.Node) error

func (s scene) between(harm action, last func(), mend action, nodes []*proctest.Node) {
	if err := harm(nodes...); err != nil {
		s.t.Fatal(err)
	}
	last()
	if err := mend(nodes...); err != nil {
		s.t.Fatal(err)
	}
}

func (s scene) cut(nodes, others []*proctest.Node, last func()) {
	deafen(s.t, nodes, others)
	last()
	heal(s.t, s.all)
}

// newScene draws a minority, which half of the time has the detector in it.
func newScene(t *testing.T, c *proctest.Cluster) scene {
	nodes := slices.Clone(c.Nodes)
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	var view wire.Cluster
	if rand.N(2) == 0 && nodes[0].Call(ctx, http.MethodGet, "/v1/cluster", nil, &view) == nil {
		if at := slices.IndexFunc(nodes, func(n *proctest.Node) bool { return n.Name == view.Detector }); at >= 0 {
			nodes[0], nodes[at] = nodes[at], nodes[0]
		}
	}
	few := 1 + rand.N(len(nodes)/2)
	return scene{t, nodes[:few], nodes[few:], nodes}
}

func names(nodes []*proctest.Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}
