package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/proctest"
)

const (
	// drainWithin is how long the workers have to finish once the faults stop.
	drainWithin   = time.Minute
	maxViolations = 10
)

// Load is a set of workers on one cluster, and what they have seen. It runs in
// rounds, which keeps each history short enough to check.
type Load struct {
	Store Store
	// Guests take their share of the sessions that do not use REST.
	Guests []*Guest

	nodes   []*proctest.Node
	clients []*client.Client
	began   time.Time

	stop    chan struct{}
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu         sync.Mutex
	holds      []*Hold
	victims    map[string]string // by incident id
	violations []error
	tally      Tally
}

// Tally counts what the workers have done, in all rounds.
type Tally struct {
	Grants  [wire.Permit + 1]int // by mode
	Victims int
	Expired int // sessions that ended after their lease, as they may
}

func (t Tally) String() string {
	return fmt.Sprintf("%d exclusive holds, %d shared, %d of permits, %d victims, %d expired sessions",
		t.Grants[wire.Exclusive], t.Grants[wire.Shared], t.Grants[wire.Permit], t.Victims, t.Expired)
}

// NewLoad prepares a load with one Go client for each node, which tries that node first.
func NewLoad(c *proctest.Cluster) (*Load, error) {
	l := &Load{nodes: slices.Clone(c.Nodes), began: time.Now()}
	urls := c.URLs()
	for i := range urls {
		each, err := client.New(client.Config{Addrs: slices.Concat(urls[i:], urls[:i]), Token: c.Token, TLS: c.TLS})
		if err != nil {
			return nil, err
		}
		l.clients = append(l.clients, each)
	}
	return l, nil
}

// Start begins a round. Its workers end early only if ctx does.
func (l *Load) Start(ctx context.Context) {
	ctx, l.cancel = context.WithCancel(ctx)
	l.stop, l.holds, l.victims, l.violations = make(chan struct{}), nil, map[string]string{}, nil
	for _, job := range jobs {
		for i := range job.workers {
			l.workers.Go(func() {
				for ctx.Err() == nil {
					select {
					case <-l.stop:
						return
					case <-time.After(jitter(job.rest)):
						l.work(ctx, job, i%2 == 0 || job.restOnly)
					}
				}
			})
		}
	}
}

// Finish ends a round once every fault has been mended, and returns each broken promise.
func (l *Load) Finish(ctx context.Context) error {
	close(l.stop)
	overdue := time.AfterFunc(drainWithin, func() {
		l.violate("workers were still waiting %v after the last fault: %s", drainWithin, l.describeLocks(ctx))
		l.cancel()
	})
	l.workers.Wait()
	overdue.Stop()
	l.cancel()
	incidents := l.checkIncidents(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(errors.Join(l.violations...), CheckHistory(l.holds), l.Store.Check(), incidents)
}

// Close ends the workers without a verdict.
func (l *Load) Close() {
	if l.cancel != nil {
		l.cancel()
	}
	l.workers.Wait()
	for _, each := range l.clients {
		each.Close()
	}
}

// Tally returns the counts so far.
func (l *Load) Tally() Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tally
}

// Now returns the time as holds record it.
func (l *Load) Now() time.Duration { return time.Since(l.began) }

func (l *Load) note(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *Load) violate(format string, args ...any) {
	err := fmt.Errorf("at %v: %s", l.Now(), fmt.Sprintf(format, args...))
	l.note(func() {
		if len(l.violations) < maxViolations {
			l.violations = append(l.violations, err)
		}
	})
}

func (l *Load) describeLocks(ctx context.Context) string {
	page, err := l.clients[0].Locks(ctx, wire.LockQuery{Contended: true})
	return fmt.Sprintf("%+v %v", page.Locks, err)
}

// checkIncidents waits until every node's history has the incidents that this
// round's victims were told of.
func (l *Load) checkIncidents(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, drainWithin/2)
	defer cancel()
	for _, n := range l.nodes {
		for {
			var page wire.IncidentPage
			if err = n.Call(ctx, http.MethodGet, fmt.Sprint("/v1/deadlocks?limit=", wire.MaxPageSize), nil, &page); err == nil {
				err = CheckIncidents(l.victims, page.Deadlocks)
			}
			if err == nil {
				break
			}
			select {
			case <-time.After(100 * time.Millisecond):
			case <-ctx.Done():
				return fmt.Errorf("on %s: %w", n.Name, err)
			}
		}
	}
	return nil
}

// CheckIncidents returns an error unless the history has each incident that a
// victim was told of, and no session is a victim twice. Victims are by incident id.
func CheckIncidents(victims map[string]string, history []*wire.Incident) error {
	missing, aborted := maps.Clone(victims), map[string]string{}
	for _, incident := range history {
		if earlier, twice := aborted[incident.Victim]; twice {
			return fmt.Errorf("session %s is the victim of incidents %s and %s", incident.Victim, earlier, incident.ID)
		}
		aborted[incident.Victim] = incident.ID
		if missing[incident.ID] == incident.Victim {
			delete(missing, incident.ID)
		}
	}
	for id, victim := range missing {
		return fmt.Errorf("the history lacks %d incidents, such as %s, of which %s was told", len(missing), id, victim)
	}
	return nil
}
