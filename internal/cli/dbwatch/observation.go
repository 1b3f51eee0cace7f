package dbwatch

import (
	"context"
	"time"
)

// database is a connection to a watched server.
type database interface {
	// describe reads the server's settings. It is called before the first look, and
	// again every few seconds.
	describe(ctx context.Context) (description, error)
	observe(ctx context.Context) (observation, error)
	close(ctx context.Context)
}

// setupError is a fault that trying again will not mend.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// description is what lockd shows an operator about a server.
type description struct {
	system    string
	cannotSee []string
}

// observation is the server's lock waits at about one moment.
type observation struct {
	connections map[connID]connection
	waits       []lockWait // oldest first
	// aliases are the names by which other servers may know some of the connections.
	aliases   map[connID]string
	cannotSee []string      // in this look
	pause     time.Duration // the least that is of use before the next look
}

// connID is the server's number for a connection. What holds locks and is no
// connection, such as a prepared transaction, has 0 or less.
type connID int64

// connection is something that can hold locks.
type connection struct {
	title       string // such as "pid 12"
	application string
	note        string // why lockd cannot see what it waits for
	name        string // by which an adapter knows it
	database    string

	label   string   // the text that its tag was read from
	claimed identity // what that says
	remote  bool     // its tag is an alias of a connection to another server

	idle      bool // it is in no transaction, and holds nothing
	unused    bool // it has not yet run a statement
	running   bool // its client is waiting for its latest statement
	delegates bool // that statement waits for another server
	// statement orders the latest statements of all connections by their start. It
	// is 0 for one that began during the look.
	statement int64
}

// lockWait is one connection's wait.
type lockWait struct {
	id       string // never used again for another wait
	waiter   connID
	blockers []connID
	resource string
	began    *time.Time // its transaction

	// detector is the part of the server that breaks cycles of such waits, if any.
	detector   detector
	object     string // equal for waits on the same lock
	inRowQueue bool   // it waits for its turn to wait for a row

	// cancel is nil if the watcher may not end the wait.
	cancel canceller
}

// detector is a server's own search for deadlocks, which sees one kind of wait.
type detector uint8

const (
	noDetector detector = iota
	postgresDetector
	innodbDetector
	metadataDetector
)

// canceller ends a query if it is still in the very wait that was observed. The
// query's text leaves the server only if withText.
type canceller func(ctx context.Context, withText bool) (cancelled bool, text string, err error)
