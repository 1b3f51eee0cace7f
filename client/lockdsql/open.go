package lockdsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"

	"github.com/lockd/lockd/client"
)

// libraries stand between a program and database/sql.
var libraries = []string{"github.com/jmoiron/sqlx", "gorm.io/", "github.com/uptrace/bun", "entgo.io/", "github.com/XSAM/otelsql"}

// Open is sql.Open for a pool that tells lockd of its connections.
func Open(driverName, dataSourceName string, c *client.Client) (*sql.DB, error) {
	plain, err := sql.Open(driverName, dataSourceName) // the only way to a registered driver
	if err != nil {
		return nil, err
	}
	d := plain.Driver()
	if err := plain.Close(); err != nil {
		return nil, err
	}
	withConnectors, ok := d.(driver.DriverContext)
	if !ok {
		return OpenDB(nameConnector{d, dataSourceName}, c), nil
	}
	inner, err := withConnectors.OpenConnector(dataSourceName)
	if err != nil {
		return nil, err
	}
	return OpenDB(inner, c), nil
}

// OpenDB is sql.OpenDB for a pool that tells lockd of its connections.
func OpenDB(inner driver.Connector, c *client.Client) *sql.DB {
	k := &connector{dialer: dialer{Connector: inner}}
	db := sql.OpenDB(k)
	k.gate = newGate(db)
	usage := func() client.PoolUsage {
		stats := k.gate.stats()
		return client.PoolUsage{Name: k.databaseName(), InUse: stats.InUse, Size: stats.MaxOpenConnections}
	}
	k.pool = client.NewPool(c, client.PoolAdapter{Usage: usage, Stalled: k.gate.callWaiters, Libraries: libraries})
	return db
}

// Unwrap returns the driver's own connection, given what sql.Conn.Raw passes.
func Unwrap(driverConn any) any {
	if c, ok := driverConn.(*conn); ok && c.link != nil {
		return c.link.Conn
	}
	return driverConn
}

type nameConnector struct {
	driver driver.Driver
	name   string
}

func (n nameConnector) Connect(context.Context) (driver.Conn, error) { return n.driver.Open(n.name) }
func (n nameConnector) Driver() driver.Driver                        { return n.driver }

// connector makes the connections of one pool.
type connector struct {
	dialer
	gate *gate
	pool *client.Pool
}

func (k *connector) Connect(ctx context.Context) (driver.Conn, error) {
	c := &conn{connector: k}
	if offer, ok := ctx.Value(offerKey{}).(*offer); ok {
		c.offer, offer.made = offer, true
		return c, nil
	}
	// The pool also connects ahead of need, with a context of its own. So without work,
	// the checkout begins at the first use.
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	if !client.HasWork(ctx) {
		c.release()
	}
	return c, nil
}

// Close is called when the pool is closed.
func (k *connector) Close() error {
	k.gate.close()
	if closer, ok := k.Connector.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
