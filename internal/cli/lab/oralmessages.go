package lab

import "slices"

const (
	attack  = "attack"
	retreat = "retreat"
)

// general follows OM(m) of Lamport, Shostak and Pease, "The Byzantine Generals
// Problem" (1982). General 0 is the commander. An order's path lists who passed
// it on, so each path is one call of the paper's recursion.
type general struct {
	port
	m       int
	traitor bool
	heard   []message
}

// command sends an order to all who are not on its path. A traitor tells each
// of them what it likes.
func (g *general) command(order string, path []int) {
	path = append(slices.Clone(path), g.id)
	for to := range g.n {
		if slices.Contains(path, to) {
			continue
		}
		if g.traitor {
			order = []string{attack, retreat}[g.net.IntN(2)]
		}
		g.send(to, message{kind: order, path: path})
	}
}

func (g *general) receive(_ int, m message) {
	g.heard = append(g.heard, m)
	if len(m.path) <= g.m {
		g.command(m.kind, m.path)
	}
}

// decide returns the majority of the order heard by this path, and of what each
// other lieutenant is decided to have heard. Without a majority it is retreat.
func (g *general) decide(path []int) string {
	i := slices.IndexFunc(g.heard, func(m message) bool { return slices.Equal(m.path, path) })
	votes, attacks := 1, count(g.heard[i].kind == attack)
	for other := 0; len(path) <= g.m && other < g.n; other++ {
		if other != g.id && !slices.Contains(path, other) {
			votes++
			attacks += count(g.decide(append(slices.Clone(path), other)) == attack)
		}
	}
	if 2*attacks > votes {
		return attack
	}
	return retreat
}
