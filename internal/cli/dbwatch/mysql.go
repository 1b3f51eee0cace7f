package dbwatch

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/lockd/lockd/internal/lib/dbconn"
)

// The numbers of errors that MySQL and MariaDB share.
const (
	errAccessDenied     = 1045
	errNoSuchThread     = 1094
	errKillDenied       = 1095
	errHostDenied       = 1130
	errTableDenied      = 1142
	errAccessNoPassword = 1698
	errNoSuchQuery      = 1957
)

// mysql is a connection to a MySQL or MariaDB server.
type mysql struct {
	mysqlConn
	pool    *sql.DB
	mariaDB bool
	version string
	server  string // for the names of its connections

	// What its settings let the watcher see.
	schema, metadata bool // performance_schema; and in that, metadata locks
	detectsDeadlocks bool // among rows

	rows      *innodb
	last      map[connID]*thread // in the last look
	protected map[string]bool    // the users whose queries it has refused to kill
}

func connectMySQL(ctx context.Context, config *driver.Config, cancels bool) (database, error) {
	connector, err := driver.NewConnector(config)
	if err != nil {
		return nil, err
	}
	m := &mysql{pool: sql.OpenDB(connector), protected: map[string]bool{}}
	m.conn, err = m.pool.Conn(ctx)
	if isMySQLError(err, errAccessDenied, errAccessNoPassword, errHostDenied) {
		err = setupError{fmt.Errorf("the server refused the connection: %w", err)}
	}
	if err == nil {
		err = m.check(ctx, cancels)
	}
	if err != nil {
		m.close(ctx)
		return nil, err
	}
	m.rows = &innodb{mysqlConn: m.mysqlConn, mariaDB: m.mariaDB}
	return m, nil
}

func (m *mysql) close(context.Context) {
	if m.conn != nil {
		_ = m.conn.Close()
	}
	_ = m.pool.Close()
}

func (m *mysql) check(ctx context.Context, cancels bool) error {
	var account string
	err := m.conn.QueryRowContext(ctx, "SELECT VERSION(), CURRENT_USER(), @@performance_schema, "+dbconn.MySQLServer).Scan(&m.version, &account, &m.schema, &m.server)
	if err != nil {
		return err
	}
	m.mariaDB = strings.Contains(m.version, "MariaDB")
	m.version, _, _ = strings.Cut(m.version, "-")
	version := make([]int, 3)
	_, _ = fmt.Sscanf(m.version, "%d.%d.%d", &version[0], &version[1], &version[2]) // what is missing is 0
	switch {
	case m.mariaDB && slices.Compare(version, []int{10, 6, 0}) < 0:
		return setupError{fmt.Errorf("the server is MariaDB %s: watching needs 10.6 or later", m.version)}
	case slices.Compare(version, []int{8, 0, 14}) < 0:
		return setupError{fmt.Errorf("the server is MySQL %s: watching needs 8.0.14 or later", m.version)}
	case !m.mariaDB && !m.schema:
		return setupError{errors.New("the server shows no waits: start it with performance_schema=ON")}
	}
	if err := m.checkRights(ctx, account, cancels); err != nil {
		return err
	}
	// InnoDB gives times in the system's zone.
	return m.exec(ctx, "SET time_zone = 'SYSTEM', autocommit = 1")
}

var globalGrant = regexp.MustCompile(`^GRANT (.+?) ON \*\.\* TO `)

func (m *mysql) checkRights(ctx context.Context, account string, cancels bool) error {
	rights := map[string]bool{}
	var grant string
	err := m.each(ctx, "SHOW GRANTS", []any{&grant}, func() {
		if match := globalGrant.FindStringSubmatch(grant); match != nil {
			for right := range strings.SplitSeq(match[1], ",") {
				rights[strings.TrimSpace(right)] = true
			}
		}
	})
	if err != nil {
		return err
	}
	at := max(0, strings.LastIndex(account, "@"))
	account = fmt.Sprintf("'%s'@'%s'", account[:at], strings.TrimPrefix(account[at:], "@"))
	var missing []error
	if !rights["PROCESS"] && !rights["ALL PRIVILEGES"] {
		missing = append(missing, fmt.Errorf("%[1]s cannot see other users' waits: run GRANT PROCESS ON *.* TO %[1]s;", account))
	}
	if m.schema {
		err = m.exec(ctx, "SELECT 1 FROM performance_schema.threads, performance_schema.metadata_locks, performance_schema.user_variables_by_thread, performance_schema.setup_instruments LIMIT 0")
	}
	if isMySQLError(err, errTableDenied) {
		missing = append(missing, fmt.Errorf("%[1]s cannot see locks and tags: run GRANT SELECT ON performance_schema.* TO %[1]s;", account))
	}
	kill := "CONNECTION_ADMIN"
	if m.mariaDB {
		kill = "CONNECTION ADMIN"
	}
	if cancels && !rights[kill] && !rights["SUPER"] && !rights["ALL PRIVILEGES"] {
		missing = append(missing, fmt.Errorf("%[1]s cannot cancel other users' queries: run GRANT %[2]s ON *.* TO %[1]s; or leave out --cancel", account, kill))
	}
	if len(missing) > 0 {
		return setupError{errors.Join(missing...)}
	}
	return err
}

const metadataInstrument = "wait/lock/metadata/sql/mdl"

func (m *mysql) describe(ctx context.Context) (description, error) {
	d := description{system: "MySQL " + m.version}
	if m.mariaDB {
		d.system = "MariaDB " + m.version
	}
	err := m.conn.QueryRowContext(ctx, "SELECT @@innodb_deadlock_detect").Scan(&m.detectsDeadlocks)
	if err == nil && m.schema {
		m.metadata, err = m.exists(ctx, "SELECT 1 FROM performance_schema.setup_instruments WHERE NAME = ? AND ENABLED = 'YES'", metadataInstrument)
	}
	if !m.schema {
		d.cannotSee = append(d.cannotSee, "Tags in @lockd. Start the server with performance_schema=ON.")
	}
	if !m.metadata {
		d.cannotSee = append(d.cannotSee, "Waits for metadata locks and GET_LOCK. Start the server with performance_schema=ON and performance_schema_instrument='"+metadataInstrument+"=ON'.")
	}
	return d, err
}

// mysqlConn runs queries on one connection.
type mysqlConn struct{ conn *sql.Conn }

func (c mysqlConn) exec(ctx context.Context, statement string) error {
	_, err := c.conn.ExecContext(ctx, statement)
	return err
}

// each scans each row of a query into fields, and calls use.
func (c mysqlConn) each(ctx context.Context, query string, fields []any, use func(), args ...any) error {
	rows, err := c.conn.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		use()
	}
	return rows.Err()
}

// exists reports whether a query of one number has a row.
func (c mysqlConn) exists(ctx context.Context, query string, args ...any) (found bool, err error) {
	err = c.each(ctx, query+" LIMIT 1", []any{new(int)}, func() { found = true }, args...)
	return found, err
}

func isMySQLError(err error, numbers ...uint16) bool {
	failure, ok := errors.AsType[*driver.MySQLError](err)
	return ok && slices.Contains(numbers, failure.Number)
}
