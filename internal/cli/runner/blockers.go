package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
	"github.com/lockd/lockd/internal/lib/sleep"
)

const (
	// A wait shorter than quietWait is not worth a message.
	quietWait      = 200 * time.Millisecond
	blockersPeriod = 2 * time.Second
	lookupTimeout  = 2 * time.Second
	// Bounds on what one message looks up and names.
	maxLookups = 16
	maxNamed   = 3
)

// showBlockers tells who is in the way, and again when that changes, until the
// function that it returns is called.
func (r *run) showBlockers(ctx context.Context, session string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		told := ""
		for pause := quietWait; sleep.For(ctx, pause); pause = blockersPeriod {
			if key, who := r.blockers(ctx, session); who != "" && key+who != told {
				told = key + who
				r.Tell(fmt.Sprintf("waiting for %q, %s", key, who))
			}
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

func (r *run) explainBusy(ctx context.Context, parent string) error {
	what := "the lock is busy"
	if key, who := r.blockers(ctx, parent); who != "" {
		what = fmt.Sprintf("%q is busy, %s", key, who)
	}
	return fmt.Errorf("%s; gave up after --wait %v", what, r.Wait)
}

// blockers names a key that is in the way and its holders, if it can find any. own
// is the run's session or its parent. That and its ancestors are never in the way.
func (r *run) blockers(ctx context.Context, own string) (key, who string) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var ancestors []string
	for id := own; id != "" && len(ancestors) < maxLookups; {
		ancestors = append(ancestors, id)
		session, _ := r.client.Session(ctx, id) // One that has ended has no parent.
		id = session.Parent
	}
	for _, claim := range r.Claims[:min(len(r.Claims), maxLookups)] {
		page, err := r.client.Locks(ctx, wire.LockQuery{Key: claim.Key})
		if err != nil {
			break
		}
		for _, lock := range page.Locks {
			lock.Holders = slices.DeleteFunc(lock.Holders, func(h wire.Holder) bool { return slices.Contains(ancestors, h.Session) })
			ahead := func(w wire.Waiter) bool { return claim.Mode.QueuesBehind(w.Mode) }
			if len(lock.Holders) > 0 && (claim.Mode.QueuesBehind(lock.Holders[0].Mode) || slices.ContainsFunc(lock.Waiters, ahead)) {
				return lock.Key, heldBy(lock.Holders)
			}
		}
	}
	return "", ""
}

func describeHolder(holder wire.Holder) string {
	text := "session " + holder.Session
	if holder.Name != "" {
		text = fmt.Sprintf("%q (%s)", holder.Name, text)
	}
	var facts []string
	if runner := wire.Runner(holder.Labels); runner != "" {
		facts = append(facts, runner)
	}
	if holder.Site != "" {
		facts = append(facts, "at "+wire.BriefSite(holder.Site))
	}
	if len(facts) == 0 {
		return text
	}
	return text + " [" + printable.Text(strings.Join(facts, ", ")) + "]"
}

func heldBy(holders []wire.Holder) string {
	var names []string
	for _, holder := range holders[:min(len(holders), maxNamed)] {
		names = append(names, describeHolder(holder))
	}
	if more := len(holders) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	if until := holders[0].LingersUntil; until != 0 && len(holders) == 1 {
		return "lingering until " + until.Time().Format(time.RFC3339) + " for " + names[0]
	}
	return "held by " + strings.Join(names, ", ")
}
