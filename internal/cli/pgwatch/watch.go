package pgwatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"

	"github.com/lockd/lockd/api/wire"
)

// Limits and defaults of a Config.
const (
	DefaultInterval = 50 * time.Millisecond
	MinInterval     = time.Millisecond
	MaxInterval     = 5 * time.Second // well within the silence after which lockd forgets a source
	MaxNameBytes    = 160             // which leaves room for a connection's name around it
)

const (
	// protectedSuffix names the source of the waits that cannot be cancelled.
	protectedSuffix = "-superusers"
	// heartbeat is how often a report is sent while there is nothing to tell.
	heartbeat = 2 * time.Second
	// cycleTimeout bounds a cycle, so that a dead connection is noticed.
	cycleTimeout = 8 * time.Second
	// cleanupTimeout bounds each attempt to disconnect.
	cleanupTimeout = time.Second
)

// Lockd takes a source's reports. A *client.Client is one.
type Lockd interface {
	Report(ctx context.Context, source string, report wire.SourceReport) (wire.SourceOrders, error)
}

// Config is what to watch, and how.
type Config struct {
	Server   *pgx.ConnConfig
	Name     string // of the source; no two watchers may share one
	Interval time.Duration
	// Cancel lets lockd choose a waiting query as a victim.
	Cancel bool
	// TrustConnectionTags believes a tag that outlasts its transaction, which is
	// safe only if no client uses a pooler.
	TrustConnectionTags bool
	// ShowQueries puts a cancelled query's text in the log.
	ShowQueries bool
	Logger      *slog.Logger
}

type watcher struct {
	Config
	lockd  Lockd
	server *server // nil while not connected
	tags   tagHistory

	withWaits map[string]bool // the sources of which lockd may have waits
	reported  time.Time
	connected bool // ever
	healthy   bool
	warned    map[string]bool // since it last recovered
	explained map[doubt]bool  // ever
}

// Watch reports the server's waits until ctx ends. It outlasts any outage of the
// server or of lockd. It fails only if one of them refuses it from the start,
// for a wrong password, say, or a missing privilege.
func Watch(ctx context.Context, lockd Lockd, config Config) error {
	w := &watcher{Config: config, lockd: lockd, withWaits: map[string]bool{}, warned: map[string]bool{}, explained: map[doubt]bool{}}
	w.tags.trustConnections = config.TrustConnectionTags
	defer w.disconnect(ctx)
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 100*time.Millisecond, 2*time.Second
	for {
		pause := w.Interval
		switch err := w.cycle(ctx); {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			retry.Reset()
			w.recovered()
		case w.isFatal(err):
			return err
		default:
			pause, w.healthy = retry.NextBackOff(), false
			w.warnOnce("not watching; trying again", "cause", err.Error())
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

func (w *watcher) isFatal(err error) bool {
	if _, ok := errors.AsType[setupError](err); ok {
		return !w.connected
	}
	problem, ok := errors.AsType[*wire.Problem](err)
	return ok && w.reported.IsZero() &&
		(problem.Code == wire.CodeUnauthorized || problem.Code == wire.CodeForbidden || problem.Code == wire.CodeInvalid)
}

func (w *watcher) cycle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cycleTimeout)
	defer cancel()
	if w.server == nil {
		server, err := connect(ctx, w.Server, w.Cancel)
		if err != nil {
			return err
		}
		w.server, w.connected = server, true
	}
	seen, err := w.server.observe(ctx)
	if err != nil {
		w.disconnect(ctx)
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	r := seen.reports(w.Name, w.Cancel, w.tags.identify(seen))
	w.warnAbout(r)
	orders, err := w.report(ctx, w.Name, r.ordinary, time.Since(w.reported) > heartbeat)
	if err != nil {
		return err
	}
	for _, id := range orders.Cancel {
		if wait, ok := r.byID[id]; ok && w.Cancel {
			w.cancel(ctx, wait)
		}
	}
	_, err = w.report(ctx, w.Name+protectedSuffix, r.protected, false)
	return err
}

// report sends a report, unless it is as empty as the last and not due.
func (w *watcher) report(ctx context.Context, source string, report wire.SourceReport, due bool) (wire.SourceOrders, error) {
	if len(report.Waits) == 0 && !w.withWaits[source] && !due {
		return wire.SourceOrders{}, nil
	}
	w.withWaits[source] = true // a report that fails may still have arrived
	orders, err := w.lockd.Report(ctx, source, report)
	if err != nil {
		return orders, err
	}
	w.reported = time.Now()
	if len(report.Waits) == 0 {
		delete(w.withWaits, source)
	}
	return orders, nil
}

// cancel carries out an order. lockd repeats it until the wait is gone.
func (w *watcher) cancel(ctx context.Context, wait lockWait) {
	cancelled, text, err := w.server.cancel(ctx, wait, w.ShowQueries)
	if err != nil {
		w.warnOnce("cannot cancel a victim's query", "cause", err.Error())
	}
	if !cancelled {
		return
	}
	details := []any{"pid", wait.PID, "waited_for", wait.Resource}
	if w.ShowQueries {
		details = append(details, "query", text)
	}
	w.Logger.Info("cancelled a query to break a deadlock", details...)
}

// disconnect also takes back the waits that can no longer be vouched for.
// If that fails, lockd forgets them by itself.
func (w *watcher) disconnect(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if w.server != nil {
		_ = w.server.Close(ctx)
		w.server = nil
	}
	for source := range w.withWaits {
		_, _ = w.report(ctx, source, wire.SourceReport{}, true)
	}
}

func (w *watcher) recovered() {
	if !w.healthy {
		w.healthy = true
		clear(w.warned)
		w.Logger.Info("watching", "source", w.Name, "cancel", w.Cancel)
	}
}

func (w *watcher) warnAbout(r reports) {
	if r.overflow {
		w.warnOnce("too many waits for one report; the newest are left out")
	}
	for doubt, application := range r.ignored {
		if !w.explained[doubt] {
			w.explained[doubt] = true
			w.Logger.Warn("ignoring a tag: "+string(doubt), "application_name", application)
		}
	}
	if len(r.protected.Waits) > 0 {
		w.warnOnce("a superuser's query waits, which only a superuser can cancel; it will not be chosen as a victim")
	}
}

// maxWarnings bounds the memory of what has been said.
const maxWarnings = 64

func (w *watcher) warnOnce(message string, details ...any) {
	if len(w.warned) == maxWarnings {
		clear(w.warned)
	}
	if key := fmt.Sprint(message, details); !w.warned[key] {
		w.warned[key] = true
		w.Logger.Warn(message, details...)
	}
}
