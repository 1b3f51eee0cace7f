package waitgraph

import (
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// connections matches the database connections that sources name to the sessions that
// have declared them.
//
// A source sees only connections. One that waits stays a party of its own, for which
// the session that runs its statement waits, as for a callee. One that is in the way
// stands for the session that has checked it out. So work whose second connection
// waits for its first is a cycle of two, and final.
type connections struct {
	checkouts, statements declarers
	// waiters are the parties that each declared statement waits for.
	waiters map[*Await][]int32
}

// declarers has the declaration of each connection, by its name and by the part of
// that before a slash. A name that two sessions claim has a link without an await.
type declarers map[string]link

func (d *declarers) add(declared link) {
	name := declared.await.Use.Connection
	if name == "" {
		return
	}
	if *d == nil {
		*d = declarers{}
	}
	short, _, _ := strings.Cut(name, "/")
	for _, key := range slices.Compact([]string{name, short}) {
		if other, claimed := (*d)[key]; !claimed {
			(*d)[key] = declared
		} else if other.party != declared.party {
			(*d)[key] = link{party: none}
		}
	}
}

// waiterOf returns the party that waits in an outside wait.
func (c *indexer) waiterOf(names map[string]int32, wait *wire.SourceWait) int32 {
	name, known := wait.Waiter, &c.connections
	statement, checkout := known.statements[wait.WaiterConnection].await, known.checkouts[wait.WaiterConnection].await
	if _, tagged := wire.ParseSessionID(name); tagged && (statement != nil || checkout != nil) {
		name = "connection " + wait.WaiterConnection
	}
	waiter := c.named(names, name)
	if statement != nil && !slices.Contains(known.waiters[statement], waiter) {
		if known.waiters == nil {
			known.waiters = map[*Await][]int32{}
		}
		known.waiters[statement] = append(known.waiters[statement], waiter)
	}
	return waiter
}

// blockerOf returns the party that is in the way of an outside wait, and the checkout
// that makes it so, if any.
func (c *indexer) blockerOf(names map[string]int32, wait *wire.SourceWait) (int32, *Await) {
	holder := c.connections.checkouts[wait.BlockerConnection]
	if holder.await == nil { //plant:true connection-stands-for-itself
		return c.named(names, wait.Blocker), nil
	}
	c.relyOn(holder)
	return holder.party, holder.await
}

// relyOn notes a checkout that is in somebody's way, and so may have to be confirmed.
func (c *indexer) relyOn(checkout link) {
	if c.checkouts == nil {
		c.checkouts = map[int32][]*Await{}
	}
	if !slices.Contains(c.checkouts[checkout.party], checkout.await) {
		c.checkouts[checkout.party] = append(c.checkouts[checkout.party], checkout.await)
	}
}

// addStatements links the statements whose connections wait.
func (c *indexer) addStatements() {
	for _, declared := range c.declared[wire.AwaitStatement] {
		if waiters := c.connections.waiters[declared.await]; len(waiters) > 0 {
			c.parties[declared.party].waiting = true
			c.links = append(c.links, link{declared.party, c.addCallees(waiters), declared.await})
		}
	}
}
