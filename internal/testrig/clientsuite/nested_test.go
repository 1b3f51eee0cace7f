package clientsuite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// step is what a program does while it holds a key.
type step func(context.Context) error

// holding runs then in a Do that has key.
func holding(ctx context.Context, c *client.Client, key string, then step, options ...client.Option) error {
	return c.Do(ctx, func(ctx context.Context, s *client.Session) error {
		if _, err := s.Lock(ctx, key); err != nil {
			return err
		}
		return then(ctx)
	}, options...)
}

func nothing(context.Context) error { return nil }

// touch is a helper that takes key in a Do of its own.
func touch(c *client.Client, key string) step {
	return func(ctx context.Context) error { return holding(ctx, c, key, nothing) }
}

// beneath runs then inside so many calls of Do, of which every other takes a lock.
func beneath(c *client.Client, depth int, then step) step {
	if depth == 0 {
		return then
	}
	then = beneath(c, depth-1, then)
	return func(ctx context.Context) error {
		if depth%2 == 0 {
			return holding(ctx, c, newKey(), then)
		}
		return c.Do(ctx, func(ctx context.Context, _ *client.Session) error { return then(ctx) })
	}
}

// patient is a context that ends if the test would otherwise hang.
func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience/4)
	t.Cleanup(cancel)
	return ctx
}

// party holds a key and then does something that needs another party's.
type party struct {
	c    *client.Client
	key  string
	then step
}

// collide runs the parties so that all hold their keys before any goes on. The
// last has the lowest priority. It returns how often each ran, once all succeed.
func collide(t testing.TB, parties ...party) string {
	t.Helper()
	var all errgroup.Group
	var ready sync.WaitGroup
	ready.Add(len(parties))
	ctx, runs := patient(t), make([]int, len(parties))
	for i, p := range parties {
		all.Go(func() error {
			return holding(ctx, p.c, p.key, func(ctx context.Context) error {
				if runs[i]++; runs[i] == 1 {
					ready.Done()
					ready.Wait()
				}
				return p.then(ctx)
			}, client.WithPriority(int64(-i)))
		})
	}
	check(t, all.Wait())
	return fmt.Sprint(runs)
}

func wantRuns(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("they ran %s times, want %s", got, want)
	}
}

func wantFinal(t testing.TB, err error) {
	t.Helper()
	if lost, ok := errors.AsType[*client.DeadlockError](err); !ok || !lost.Incident.Final || !errors.Is(err, client.ErrDeadlock) {
		t.Fatalf("got %v, want a final deadlock", err)
	}
}

func TestDoInsideDoReentersAndLeavesTheOuterHold(t *testing.T) {
	c, key := cluster.Client, newKey()
	check(t, c.Do(patient(t), func(ctx context.Context, s *client.Session) error {
		outer := must(s.Lock(ctx, key))(t)
		check(t, beneath(c, 3, func(ctx context.Context) error {
			return c.Do(ctx, func(ctx context.Context, s *client.Session) error {
				if inner := must(s.Lock(ctx, key))(t); inner != outer {
					t.Errorf("the fence went from %d to %d", outer, inner)
				}
				return s.Unlock(ctx, key)
			})
		})(ctx))
		wantState(t, key, "exclusive")
		return s.Err()
	}))
	wantState(t, key, "")
}

func TestNestedDosInOppositeOrdersLoseOneAndTheOuterReruns(t *testing.T) {
	for _, depth := range []int{0, 1, 6} {
		c, other, a, b := connect(t, cluster.URLs[0]), connect(t, cluster.URLs[1]), newKey(), newKey()
		var helperRuns int
		helper := func(ctx context.Context) error {
			return other.Do(ctx, func(ctx context.Context, s *client.Session) error {
				helperRuns++
				return errOf(s.Lock(ctx, a))
			})
		}
		runs := collide(t, party{c, a, beneath(c, depth, touch(c, b))}, party{other, b, beneath(other, depth, helper)})
		wantRuns(t, fmt.Sprintf("%s %d", runs, helperRuns), "[1 2] 2")
	}
}

func TestAnInnerDoThatIsTheVictimRerunsAlone(t *testing.T) {
	c, outerRuns, innerRuns := cluster.Client, 0, 0
	check(t, holding(patient(t), c, newKey(), func(ctx context.Context) error {
		outerRuns++
		return c.Do(ctx, func(ctx context.Context, s *client.Session) (err error) {
			if innerRuns++; innerRuns == 1 {
				_, _, err = lose(t, ctx, s)
			}
			return err
		})
	}))
	wantRuns(t, fmt.Sprint(outerRuns, innerRuns), "1 2")
}

func TestAVictimRerunsWhateverBecameOfTheInnerError(t *testing.T) {
	for name, report := range map[string]func(error) error{
		"swallowed": func(error) error { return nil },
		"replaced":  func(error) error { return errors.New("the helper failed") },
	} {
		t.Run(name, func(t *testing.T) {
			c, a, b := cluster.Client, newKey(), newKey()
			careless := func(ctx context.Context) error {
				if err := touch(c, a)(ctx); err != nil {
					check(t, ctx.Err()) // it is still there for undoing
					return report(err)
				}
				return nil
			}
			for depth := range 3 {
				wantRuns(t, collide(t, party{c, a, touch(c, b)}, party{c, b, beneath(c, depth, careless)}), "[1 2]")
			}
		})
	}
}

func TestAnInnerDoWithAnOuterContextIsAChildOfTheInnermost(t *testing.T) {
	c, key := cluster.Client, newKey()
	check(t, holding(patient(t), c, newKey(), func(outer context.Context) error {
		return holding(outer, c, key, func(context.Context) error { return touch(c, key)(outer) })
	}))
}

func TestOnlyItsOwnGoroutineReenters(t *testing.T) {
	c, key := cluster.Client, newKey()
	try := func(ctx context.Context) error {
		return c.Do(ctx, func(ctx context.Context, s *client.Session) error { return errOf(s.TryLock(ctx, key)) })
	}
	check(t, holding(patient(t), c, key, func(ctx context.Context) error {
		wantErr(t, try(client.Detach(ctx)), client.ErrBusy)
		wantErr(t, <-later(func() error { return try(ctx) }), client.ErrBusy)
		beneathAnotherDo := func() error {
			return holding(t.Context(), c, newKey(), func(context.Context) error { return try(ctx) })
		}
		wantErr(t, <-later(beneathAnotherDo), client.ErrBusy)
		return try(context.WithoutCancel(ctx))
	}))
}

func TestAChildsContextEndsWithItsParents(t *testing.T) {
	c := cluster.Client
	err := c.Do(patient(t), func(ctx context.Context, s *client.Session) error {
		id := s.ID()
		return holding(ctx, c, newKey(), func(ctx context.Context) error {
			check(t, c.Abort(t.Context(), id, "enough", false)) // ctx may end before the answer comes
			<-ctx.Done()
			return context.Cause(ctx)
		})
	})
	wantErr(t, err, client.ErrAborted)
}

func TestAnInnerDoOfAnotherClient(t *testing.T) {
	_, as := secured(t)
	orders, key := as("orders", 0), newKey()
	check(t, holding(patient(t), orders, key, touch(as("orders", 0), key)))
	wantFinal(t, holding(patient(t), orders, key, touch(as("billing", 1), key)))
	check(t, holding(patient(t), orders, key, func(ctx context.Context) error {
		return holding(ctx, cluster.Client, key, touch(orders, key)) // in another cluster
	}))
}

func TestNestingHasALimit(t *testing.T) {
	c, key, depth := cluster.Client, newKey(), 0
	var deeper step
	deeper = func(ctx context.Context) error {
		depth++
		return holding(ctx, c, key, deeper)
	}
	if refused, ok := errors.AsType[*client.Error](deeper(patient(t))); !ok || depth != wire.MaxDepth+2 {
		t.Fatalf("Do number %d got %v", depth, refused)
	}
	wantState(t, key, "")
}

func TestAFamilySurvivesItsHome(t *testing.T) {
	nodes := daemontest.Start(t, 3)
	c, runs := connect(t, daemontest.URLs(nodes)...), 0
	var crashed atomic.Bool
	afterACrash := func(ctx context.Context) error {
		if runs++; !crashed.Swap(true) {
			lock := must(c.Locks(ctx, wire.LockQuery{Key: "b"}))(t).Locks[0]
			home := must(c.Session(ctx, lock.Holders[0].Session))(t).Node
			check(t, nodes[home[1]-'1'].Close())
		}
		if err := touch(c, "b")(ctx); err != nil { // a child of a parent that has moved
			return err
		}
		return touch(c, "a")(ctx)
	}
	wantRuns(t, collide(t, party{c, "a", touch(c, "b")}, party{c, "b", beneath(c, 2, afterACrash)}), "[1 2]")
	if got := state(t, c, "a") + state(t, c, "b"); got != "" || runs != 2 {
		t.Fatalf("%q is left after %d runs", got, runs)
	}
}

func TestAHelpersLockAndUnlockLeaveItsCallersHold(t *testing.T) {
	ctx, s := patient(t), sessionOn(t, 0)
	// Each word is a call on one key, and then what the cluster has after it.
	for _, script := range []string{
		"Lock:exclusive Lock:exclusive Unlock:exclusive Unlock: Unlock: Lock:exclusive Unlock:",
		"Lock:exclusive RLock:exclusive Unlock:exclusive Unlock:",
		"RLock:shared Lock:exclusive Unlock:exclusive Downgrade:shared Unlock:",
		"Lock:exclusive Lock:exclusive Downgrade:exclusive Unlock:exclusive Downgrade:shared Unlock:",
		"Lock:exclusive LockAll:exclusive UnlockAll:exclusive Unlock:",
		"Lock:exclusive Busy:exclusive Cancelled:exclusive Unlock:",
		"Permit1:permit+ Permit2:permit++ Unlock:permit++ Keep1:permit+ Unlock:",
		"Permit1:permit+ Permit2:permit++ Keep0: Permit1:permit+ Unlock:",
	} {
		key, free, taken := newKey(), newKey(), newKey()
		must(sessionOn(t, 1).Lock(ctx, taken))(t)
		calls := map[string]func() error{
			"Lock":      func() error { return errOf(s.Lock(ctx, key)) },
			"RLock":     func() error { return errOf(s.RLock(ctx, key)) },
			"LockAll":   func() error { return errOf(s.LockAll(ctx, key, free, key)) },
			"Permit1":   func() error { return errOf(s.Permit(ctx, key, 3, 1)) },
			"Permit2":   func() error { return errOf(s.Permit(ctx, key, 3, 2)) },
			"Unlock":    func() error { return s.Unlock(ctx, key) },
			"UnlockAll": func() error { return s.Unlock(ctx, key, free, key) },
			"Downgrade": func() error { return s.Downgrade(ctx, key) },
			"Keep1":     func() error { return s.KeepPermits(ctx, key, 1) },
			"Keep0":     func() error { return s.KeepPermits(ctx, key, 0) },
			"Busy": func() error {
				wantErr(t, errOf(s.Acquire(ctx, 0, client.Exclusive(key), client.Exclusive(taken))), client.ErrBusy)
				return nil
			},
			"Cancelled": func() error {
				soon, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
				defer cancel()
				wantErr(t, errOf(s.LockAll(soon, key, taken)), context.DeadlineExceeded)
				return nil
			},
		}
		for i, word := range strings.Fields(script) {
			call, want, _ := strings.Cut(word, ":")
			check(t, calls[call]())
			if got := state(t, cluster.Client, key); got != want {
				t.Fatalf("%s: after call %d the key is %q", script, i+1, got)
			}
		}
	}
}

func TestGoroutinesThatShareASessionNeverFreeEachOthersHold(t *testing.T) {
	ctx, key, s, stranger := patient(t), newKey(), sessionOn(t, 0), sessionOn(t, 0)
	must(s.Lock(ctx, key))(t)
	for range 200 {
		locked := lockLater(ctx, s, key)
		unlocked := later(func() error { return s.Unlock(ctx, key) })
		check(t, errors.Join(<-locked, <-unlocked))
		wantErr(t, errOf(stranger.TryLock(ctx, key)), client.ErrBusy)
	}
	check(t, s.Unlock(ctx, key))
	wantState(t, key, "")
}

func TestFencesNeverFall(t *testing.T) {
	c, bob, carol := cluster.Client, newKey(), newKey()
	var fences []client.Fence
	check(t, c.Do(patient(t), func(ctx context.Context, s *client.Session) error {
		fences = append(fences, must(s.Lock(ctx, bob))(t), must(s.LockAll(ctx, bob, carol))(t), must(s.Lock(ctx, bob))(t))
		check(t, c.Do(ctx, func(ctx context.Context, s *client.Session) error {
			fences = append(fences, must(s.Lock(ctx, bob))(t), must(s.LockAll(ctx, bob, newKey()))(t))
			return nil
		}))
		fences = append(fences, must(s.Lock(ctx, bob))(t))
		return nil
	}))
	if !slices.IsSorted(fences) || fences[0] == fences[1] {
		t.Fatalf("the fences for one key were %v", fences)
	}
}

func TestAnOuterSessionCannotWaitForTheDoThatItIsUsedIn(t *testing.T) {
	c := cluster.Client
	for _, open := range []bool{false, true} {
		mine, read, written := newKey(), newKey(), newKey()
		check(t, c.Do(patient(t), func(outerCtx context.Context, outer *client.Session) error {
			if open {
				must(outer.Lock(outerCtx, mine))(t)
			}
			return c.Do(outerCtx, func(ctx context.Context, inner *client.Session) error {
				must(inner.Acquire(ctx, client.Forever, client.Shared(read), client.Exclusive(written)))(t)
				for _, claim := range []client.Claim{client.Exclusive(read), client.Shared(written)} {
					err := beneath(c, 2, func(context.Context) error {
						_, err := outer.Acquire(outerCtx, client.Forever, claim)
						return err
					})(ctx)
					if err == nil || !strings.Contains(err.Error(), "lock with the inner Do's session") {
						t.Fatalf("%v: got %v", claim, err)
					}
				}
				// What the inner Do is not in the way of is granted.
				must(outer.RLock(ctx, read))(t)
				must(outer.Lock(ctx, mine))(t)
				if open {
					must(inner.Lock(ctx, mine))(t)
					must(outer.Lock(ctx, mine))(t)
				}
				return nil
			})
		}))
	}
}

func TestAnOuterSessionOnAnotherGoroutineWaitsForAnInnerDo(t *testing.T) {
	c, key := cluster.Client, newKey()
	check(t, c.Do(patient(t), func(ctx context.Context, outer *client.Session) error {
		return holding(ctx, c, key, func(context.Context) error {
			err := <-later(func() error {
				_, err := outer.Acquire(ctx, 20*time.Millisecond, client.Exclusive(key))
				return err
			})
			if !errors.Is(err, client.ErrBusy) {
				t.Errorf("got %v", err)
			}
			return nil
		})
	}))
}
