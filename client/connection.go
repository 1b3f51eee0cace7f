package client

import (
	"context"
	"sync"

	"github.com/lockd/lockd/api/wire"
)

// Connection is one connection of a Pool, and its adapter's way to tell what is done
// with it. One goroutine at a time may use it.
type Connection struct {
	database Database
	position int // among those that are out of its pool, whose lock guards it

	mu            sync.Mutex // guards the rest
	checkout      checkout
	statement     statement
	inTransaction bool
}

const notOut = -1

// Database is what an adapter knows of a connection at the database's end.
type Database struct {
	// Name is what watchers call the connection. Without it, lockd sees no wait for a row.
	Name string
	// Pooled tells that it leads to a pooler, so that Name holds only in a transaction.
	Pooled bool
	// Cancel has the server fail the statement that is running, and is called until
	// that has ended.
	Cancel func(context.Context)
	// Libraries are left out of sites, as by CallerSite.
	Libraries []string
}

// checkout is the time for which a connection is out of its pool.
type checkout struct {
	pool   *Pool
	holder *work // claimed for as long, or nil
	site   string
	// disowned tells that the holder may not be the one to give it back.
	disowned bool
	looks    int
	withdraw func() // nil unless it is declared
}

// NewConnection returns the Connection for one real connection. It needs no closing.
func NewConnection(database Database) *Connection {
	return &Connection{database: database, position: notOut}
}

func (c *Connection) checkOut(pool *Pool, holder *work, site string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.checkout = checkout{pool: pool, holder: holder, site: site}
	if holder != nil {
		holder.connections.Add(1)
	}
}

// Release notes that the connection is going back to its pool, or is closed. Calling
// it again is harmless.
func (c *Connection) Release() {
	_ = c.EndStatement(nil)
	if pool := c.endCheckout(); pool != nil {
		pool.remove(c)
	}
}

// endCheckout returns the pool that the connection was out of, or nil.
func (c *Connection) endCheckout() *Pool {
	c.mu.Lock()
	ended := c.checkout
	c.checkout, c.inTransaction = checkout{}, false
	c.mu.Unlock()
	ended.forget()
	if ended.holder != nil {
		ended.holder.connections.Add(-1)
		ended.holder.unclaim()
	}
	return ended.pool
}

// SetInTransaction tells whether a transaction is open.
func (c *Connection) SetInTransaction(open bool) {
	if !c.database.Pooled {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inTransaction != open {
		c.inTransaction = open
		c.checkout.forget()
	}
}

func (c *checkout) forget() {
	if c.withdraw != nil {
		c.withdraw()
		c.withdraw = nil
	}
}

func (c *checkout) disown() {
	c.disowned = true
	c.forget()
}

func (c *checkout) isOwned() bool { return c.holder != nil && !c.disowned && !c.holder.ended.Load() }

// sighting is what one look finds of a checkout.
type sighting struct {
	lasted  bool // the last look saw it too
	blocked bool // it is declared, because its holder waits
	still   bool // its holder has had it for long, and runs no quick statement on it
}

// look declares the checkout and the statement, if their time has come.
func (c *Connection) look() sighting {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := &c.checkout
	out.looks++
	busy := c.lookAtStatement()
	if out.pool == nil || out.looks == 1 {
		return sighting{}
	}
	if !out.isOwned() {
		out.forget()
		return sighting{lasted: true}
	}
	waits := out.holder.isWaiting()
	if waits && out.withdraw == nil {
		use := wire.Await{Kind: wire.AwaitCheckout, Pool: out.pool.id}
		if c.inTransaction || !c.database.Pooled {
			use.Connection = c.database.Name
		}
		out.withdraw = out.holder.client.waits.declare(wait{id: newCallID(), site: out.site, owner: out.holder, certain: true, use: use})
	}
	return sighting{lasted: true, blocked: waits, still: out.looks > stallLooks && !busy}
}

func (c *Connection) needsLooks() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.checkout.looks < 2 || c.checkout.isOwned() || c.checkout.withdraw != nil || c.statement.thread != nil
}
