package waitgraph

import "github.com/lockd/lockd/api/wire"

// kin is a party's place among its relatives and callers. In a cut with no child
// and no declared wait, no party has one.
type kin struct {
	parent *party
	caller *link  // a declared wait for the call that it serves; a certain one if there is any
	await  *Await // its oldest certain wait for a call that nobody in the cut serves
	depth  int32
	// subtree is the party and its descendants, in indexedCut.lineage.
	subtree span
	// cited tells that a verdict of this round rests on a wait of its subtree.
	cited bool
}

// link is a wait for other sessions to end: a parent's for its children, or a
// declared one for those that serve a call, or for a statement's connection.
type link struct {
	party   int32
	callees int32  // a list of indexedCut.callees
	await   *Await // nil for children
}

func (l *link) via() wire.Via {
	switch {
	case l.await == nil:
		return wire.ViaChild
	case l.await.kind() == wire.AwaitStatement:
		return wire.ViaStatement
	case l.await.What == wire.WhatAwait:
		return wire.ViaAwait
	}
	return wire.ViaCall
}

// isHelper reports whether the link leads to an inner Do, child or not.
func (l *link) isHelper() bool { return l.await == nil || l.await.What == wire.WhatDo }

func (l *link) uncertain() bool { return l.await != nil && l.await.Uncertain }

func (l *link) what() string {
	if l.await == nil {
		return ""
	}
	return l.await.What
}

// isCallee reports whether some link waits for the party.
func (p *party) isCallee() bool { return p.kin != nil && (p.kin.parent != nil || p.kin.caller != nil) }

func (p *party) depth() int32 {
	if p.kin == nil {
		return 0
	}
	return p.kin.depth
}

// covers reports whether other is the party or a descendant of it.
func (p *party) covers(other *party) bool {
	return p == other || p.kin != nil && p.kin.subtree.from <= other.kin.subtree.from && other.kin.subtree.from < p.kin.subtree.to
}

func (p *party) hasAncestor(match func(*party) bool) bool {
	for p.kin != nil && p.kin.parent != nil {
		p = p.kin.parent
		if match(p) {
			return true
		}
	}
	return false
}

func (p *party) hasChildren() bool { return p.kin != nil && p.kin.subtree.to-p.kin.subtree.from > 1 }

// addLinks joins children to their parents, and declared waits to the sessions that serve them.
func (c *indexer) addLinks() {
	if !c.layered {
		return
	}
	kins := make([]kin, len(c.parties))
	for i := range c.parties {
		c.parties[i].kin = &kins[i]
	}
	c.addChildren()
	c.addCalls()
}

func (c *indexer) addChildren() {
	everyone, parents := make([]int32, len(c.parties)), make([]int32, len(c.parties))
	nobody := int32(len(c.parties)) // the parent of the roots
	for i := range c.parties {
		everyone[i], parents[i] = int32(i), nobody
		if id := c.parties[i].Parent; id != (wire.SessionID{}) {
			if parent, known := c.sessions[id]; known {
				parents[i] = parent
			}
		}
	}
	children := sortInto(everyone, len(c.parties)+1, func(p *int32) int32 { return parents[*p] })
	c.lineage = make([]int32, 0, len(c.parties))
	for stack := append([]int32(nil), children.at(nobody)...); len(stack) > 0; {
		next := stack[len(stack)-1]
		stack = append(stack[:len(stack)-1], children.at(next)...)
		c.place(next, children.at(next))
	}
	for i := len(c.lineage) - 1; i >= 0; i-- {
		if k := c.parties[c.lineage[i]].kin; k.parent != nil {
			k.parent.kin.subtree.to = max(k.parent.kin.subtree.to, k.subtree.to)
		}
	}
	for _, p := range everyone {
		if c.parties[p].kin.subtree.to == 0 { // its ancestors form a circle
			c.place(p, nil)
		}
	}
}

// place puts a party next in the lineage, and links it to its children.
func (c *indexer) place(p int32, children []int32) {
	parent, at := &c.parties[p], int32(len(c.lineage))
	parent.kin.subtree, c.lineage = span{at, at + 1}, append(c.lineage, p)
	if len(children) == 0 {
		return
	}
	for _, child := range children {
		c.parties[child].kin.parent, c.parties[child].kin.depth = parent, parent.kin.depth+1
	}
	parent.waiting = true
	c.links = append(c.links, link{party: p, callees: c.addCallees(children)})
}

func (c *indexer) addCallees(parties []int32) int32 {
	c.callees.items = append(c.callees.items, parties...)
	c.callees.endList()
	return int32(len(c.callees.spans) - 1)
}

// addCalls links the declared waits. A call with only one end in the cut is no link.
func (c *indexer) addCalls() {
	servers, callees := map[CallHash][]int32{}, map[CallHash]int32{}
	for i := range c.parties {
		if call := c.parties[i].Serves; call != "" {
			servers[call] = append(servers[call], int32(i))
		}
	}
	first := len(c.links)
	for _, declared := range c.declared[wire.AwaitCall] {
		p, await := &c.parties[declared.party], declared.await
		if await.Call == p.Serves || len(servers[await.Call]) == 0 {
			if !await.Uncertain && (p.kin.await == nil || await.Since < p.kin.await.Since) {
				p.kin.await = await
			}
			continue
		}
		if _, known := callees[await.Call]; !known {
			callees[await.Call] = c.addCallees(servers[await.Call])
		}
		p.waiting = p.waiting || !await.Uncertain
		c.links = append(c.links, link{declared.party, callees[await.Call], await})
	}
	c.addStatements()
	callers := make([]*link, len(c.callees.spans))
	for i := first; i < len(c.links); i++ {
		if l := &c.links[i]; callers[l.callees] == nil || callers[l.callees].uncertain() {
			callers[l.callees] = l
		}
	}
	for list, caller := range callers {
		for _, p := range c.callees.at(int32(list)) {
			if caller != nil {
				c.parties[p].kin.caller = caller
			}
		}
	}
}

// linkNeeds returns the needs of the links of one kind. Each list of callees has
// the counter with its number, to which each of them adds 1.
func (s *indexedCut) linkNeeds(kind needKind) (needs []need) {
	for i, l := range s.links {
		x := need{party: l.party, counter: l.callees, want: ^int32(i), kind: callNeed, class: endable}
		if l.await == nil {
			x.kind, x.class = childNeed, endable|unendable // as the children's own waits are
		}
		if l.uncertain() { //plant:false uncertain-wait-costs-a-victim
			x.kind = uncertainNeed
		}
		if x.kind == kind {
			needs = append(needs, x)
		}
	}
	return needs
}

// linkContributions returns what the callees add to the links' counters.
func (s *indexedCut) linkContributions() []contribution {
	contributions, done := make([]contribution, 0, len(s.callees.items)), make([]bool, len(s.callees.spans))
	for _, l := range s.links {
		if done[l.callees] {
			continue
		}
		done[l.callees] = true
		role := int32(asServer)
		if l.await == nil {
			role = asChild
		}
		for _, p := range s.callees.at(l.callees) {
			contributions = append(contributions, contribution{p, l.callees, 1, role})
		}
	}
	return contributions
}

// end notes that a verdict has dealt with a class of a party's waits. A victim's
// descendants are aborted with it.
func (s *indexedCut) end(p *party, class waitClass) {
	p.ended |= class
	if class == endable && p.kin != nil { //plant:false victims-descendants-stay-in-the-graph
		for _, descendant := range s.lineage[p.kin.subtree.from:p.kin.subtree.to] {
			s.parties[descendant].ended |= class
		}
	}
}

// cite notes that a verdict rests on a wait of the party.
func (p *party) cite() {
	for ; p != nil && !p.kin.cited; p = p.kin.parent {
		p.kin.cited = true
	}
}
