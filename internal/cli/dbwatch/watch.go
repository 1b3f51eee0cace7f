package dbwatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/sleep"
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
	// pollEvery is about how often lockd is asked for orders while there are waits.
	pollEvery = 20 * time.Millisecond
	maxPolls  = 5 // between two looks
	// cycleTimeout bounds a look, so that a dead connection is noticed.
	cycleTimeout = 8 * time.Second
	// cleanupTimeout bounds each attempt to disconnect.
	cleanupTimeout = time.Second
)

// Config is what to watch, and how.
type Config struct {
	Servers  []Server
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

// Watch reports the servers' waits until ctx ends. It outlasts any outage of a
// server or of lockd. It fails only if one of them refuses it from the start,
// for a wrong password, say, or a missing privilege.
func Watch(ctx context.Context, lockd Lockd, config Config) error {
	watchers, ctx := errgroup.WithContext(ctx)
	shared := newSharedTags()
	for _, server := range config.Servers {
		w := &watcher{
			config: config, server: server,
			tags:      tagHistory{trustConnections: config.TrustConnectionTags, shared: shared},
			warnings:  newWarnings(config.Logger.With("source", server.Name)),
			ordinary:  source{lockd: lockd, name: server.Name},
			protected: source{lockd: lockd, name: server.Name + protectedSuffix},
		}
		watchers.Go(func() error { return w.run(ctx) })
	}
	return watchers.Wait()
}

// watcher watches one server.
type watcher struct {
	config   Config
	server   Server
	tags     tagHistory
	warnings *warnings

	db        database // nil while not connected
	about     description
	described time.Time
	waits     map[string]lockWait // of the last look, that can be cancelled

	ordinary, protected source
	connected           bool // ever
	healthy             bool
}

func (w *watcher) run(ctx context.Context) error {
	defer w.stop(ctx)
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 100*time.Millisecond, 2*time.Second
	for {
		next, err := w.cycle(ctx)
		if err == nil {
			retry.Reset()
			w.recovered()
			err = w.pause(ctx, next)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
		case w.isFatal(err):
			return fmt.Errorf("%s: %w", w.server.Name, err)
		default:
			w.healthy = false
			w.warnings.once("not watching; trying again", "cause", err.Error())
			sleep.For(ctx, retry.NextBackOff())
		}
	}
}

func (w *watcher) isFatal(err error) bool {
	if _, ok := errors.AsType[setupError](err); ok {
		return !w.connected
	}
	problem, ok := errors.AsType[*wire.Problem](err)
	return ok && w.ordinary.reported.IsZero() &&
		(problem.Code == wire.CodeUnauthorized || problem.Code == wire.CodeForbidden || problem.Code == wire.CodeInvalid)
}

// cycle looks and reports once, and returns when to look next.
func (w *watcher) cycle(ctx context.Context) (next time.Time, err error) {
	seen, err := w.look(ctx)
	next = time.Now().Add(max(w.config.Interval, seen.pause))
	if err != nil {
		if ctx.Err() == nil && !w.isFatal(err) {
			w.disconnect(ctx, clip("Anything, since it cannot read the server: "+err.Error(), wire.MaxBlindSpotBytes))
		}
		return next, err
	}
	r := seen.reports(w.server.Name, w.config.Cancel, w.tags.identify(seen, time.Now()))
	r.ordinary.System, r.protected.System = w.about.system, w.about.system
	r.ordinary.CannotSee = w.warnings.blindSpots(w.about.cannotSee, seen.cannotSee, r)
	w.waits = r.byID

	ctx, cancel := context.WithTimeout(ctx, cycleTimeout)
	defer cancel()
	orders, err := w.ordinary.report(ctx, r.ordinary)
	if err != nil {
		return next, err
	}
	w.cancel(ctx, orders)
	if len(r.protected.Waits) > 0 {
		w.warnings.once("a query waits that only a superuser can cancel; it will not be chosen as a victim")
	}
	// Once lockd lists this source, it must not seem to have fallen silent.
	if len(r.protected.Waits) > 0 || w.protected.busy || !w.protected.reported.IsZero() {
		_, err = w.protected.report(ctx, r.protected)
	}
	return next, err
}

func (w *watcher) look(ctx context.Context) (observation, error) {
	ctx, cancel := context.WithTimeout(ctx, cycleTimeout)
	defer cancel()
	if w.db == nil {
		db, err := w.server.connect(ctx, w.config.Cancel)
		if err != nil {
			return observation{}, err
		}
		w.db, w.connected, w.described = db, true, time.Time{}
	}
	if time.Since(w.described) > heartbeat {
		about, err := w.db.describe(ctx)
		if err != nil {
			return observation{}, err
		}
		w.about, w.described = about, time.Now()
	}
	return w.db.observe(ctx)
}

// pause waits for the next look, and carries out the orders that come meanwhile.
func (w *watcher) pause(ctx context.Context, next time.Time) error {
	length := time.Until(next)
	ctx, cancel := context.WithTimeout(ctx, MaxInterval+cycleTimeout)
	defer cancel()
	for polls := max(1, min(length/pollEvery, maxPolls)); polls > 0 && sleep.For(ctx, time.Until(next)/polls); polls-- {
		orders, err := w.ordinary.poll(ctx)
		if err != nil {
			return err
		}
		w.cancel(ctx, orders)
	}
	_, err := w.protected.poll(ctx)
	return err
}

// cancel carries out orders. lockd repeats each until its wait is gone.
func (w *watcher) cancel(ctx context.Context, ids []string) {
	for _, id := range ids {
		wait, ok := w.waits[id]
		if !ok {
			continue
		}
		delete(w.waits, id)
		cancelled, text, err := wait.cancel(ctx, w.config.ShowQueries)
		if err != nil {
			w.warnings.once("cannot cancel a victim's query", "cause", err.Error())
		}
		if !cancelled {
			continue
		}
		details := []any{"connection", wait.waiter, "waited_for", wait.resource}
		if w.config.ShowQueries {
			details = append(details, "query", text)
		}
		w.warnings.log.Info("cancelled a query to break a deadlock", details...)
	}
}

// disconnect also takes back the waits that can no longer be vouched for, and tells
// lockd why. If that fails, lockd forgets them by itself.
func (w *watcher) disconnect(ctx context.Context, why string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if w.db != nil {
		w.db.close(ctx)
		w.db = nil
	}
	blind := wire.SourceReport{System: w.about.system, CanCancel: w.config.Cancel, CannotSee: []string{why}}
	_, _ = w.ordinary.report(ctx, blind)
	if w.protected.busy {
		_, _ = w.protected.report(ctx, wire.SourceReport{System: w.about.system})
	}
}

func (w *watcher) stop(ctx context.Context) {
	if w.db != nil {
		w.disconnect(ctx, "Anything, since its watcher has stopped.")
	}
}

func (w *watcher) recovered() {
	if !w.healthy {
		w.healthy = true
		clear(w.warnings.said)
		w.warnings.log.Info("watching", "system", w.about.system, "cancel", w.config.Cancel)
	}
}
