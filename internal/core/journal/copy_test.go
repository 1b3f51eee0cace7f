package journal

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

var home, nextHome = CopyID{View: 3, Home: 7}, CopyID{View: 4, Home: 7}

func sessionID(n uint64) wire.SessionID {
	return wire.SessionID{Origin: wire.Origin(1 + n%2), Nonce: n}
}

func opened(n uint64) lockmgr.Change {
	return lockmgr.Change{Kind: lockmgr.Opened, Session: sessionID(n), Profile: &lockmgr.Profile{Terms: lockmgr.Terms{Name: "job", TTL: wire.DefaultTTL}}}
}

func held(n uint64, key string, fence wire.Fence) lockmgr.Change {
	return lockmgr.Change{Kind: lockmgr.Held, Session: sessionID(n), Hold: lockmgr.Hold{Key: key, Mode: wire.Exclusive, Fence: fence}}
}

func batch(changes ...lockmgr.Change) Record {
	return Record{Kind: Append, Copy: home, Changes: changes}
}

func filled(records ...Record) []Record {
	id := records[0].Copy
	return append(append([]Record{{Kind: Begin, Copy: id}}, records...), Record{Kind: Complete, Copy: id})
}

func apply(store *Store, records ...Record) *Store {
	for i := range records {
		store.Apply(&records[i])
	}
	return store
}

func storeWith(changes ...lockmgr.Change) *Store {
	return apply(new(Store), filled(batch(changes...))...)
}

func (c *Copy) session(id wire.SessionID) *session {
	if at, found := c.find(id.Origin); found {
		if slot, known := c.groups[at].index[id.Nonce]; known {
			return c.groups[at].at(slot)
		}
	}
	return nil
}

func summary(c *Copy) map[string]any {
	totals := c.Totals()
	all := map[string]any{"fence": c.fence, "receipts": c.receipts, "texts": c.texts, "sessions": totals.Sessions, "holds": totals.Holds}
	for _, g := range c.groups {
		for _, slot := range g.index {
			s := g.at(slot)
			all[g.idOf(s).String()] = s.seq
			for key, h := range s.holds.All() {
				all[g.idOf(s).String()+key] = h
			}
		}
	}
	return all
}

// churn returns a valid change of a few sessions, one of which has many holds.
func churn(rng *rand.Rand, c *Copy, fence wire.Fence) lockmgr.Change {
	n := uint64(max(0, rng.IntN(400)-200))
	key := fmt.Sprint(n, "/", rng.IntN(4000))
	switch {
	case c.session(sessionID(n)) == nil:
		return opened(n)
	case rng.IntN(8000) == 0 || n > 0 && rng.IntN(30) == 0:
		return lockmgr.Change{Kind: lockmgr.Closed, Session: sessionID(n)}
	case rng.IntN(8000) == 0:
		return lockmgr.Change{Kind: lockmgr.Emptied, Session: sessionID(n)}
	case rng.IntN(20) == 0:
		kind := [...]lockmgr.ChangeKind{lockmgr.TextAdded, lockmgr.TextDropped}[rng.IntN(2)]
		return lockmgr.Change{Kind: kind, Text: &lockmgr.Text{ID: lockmgr.TextID(n), Value: fmt.Sprint("a.go:", n)}}
	case rng.IntN(3) == 0:
		return lockmgr.Change{Kind: lockmgr.Released, Session: sessionID(n), Seq: uint64(fence), Hold: lockmgr.Hold{Key: key}}
	}
	return held(n, key, fence)
}

func TestABackupInheritsItsHomesCopyHoweverMuchOfTheEndItHad(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 30 {
		own := storeWith().Copy(home)
		changes := make([]lockmgr.Change, 2000)
		for i := range changes {
			changes[i] = churn(rng, own, wire.Fence(i+1))
			own.change(&changes[i])
		}
		acknowledged := rng.IntN(len(changes))
		backup := storeWith(changes[:acknowledged+rng.IntN(len(changes)-acknowledged+1)]...)
		apply(backup, filled(own.Inheritance(nextHome, changes[acknowledged:]))...)

		// The old copy is still needed if the new view never becomes active.
		for _, id := range []CopyID{home, nextHome} {
			if !reflect.DeepEqual(summary(backup.Copy(id)), summary(own)) {
				t.Fatalf("the backup's copy %v differs from its home's", id)
			}
		}
	}
}

func TestNothingIsInheritedFromACopyThatIsMissing(t *testing.T) {
	inheritance := storeWith(opened(1)).Copy(home).Inheritance(nextHome, nil)
	if c := apply(new(Store), filled(inheritance)...).Copy(nextHome); c != nil {
		t.Fatalf("%+v counts as complete", c)
	}
}

func TestOnlyADurableSessionGoesOnAndOnlyAfterALossOfPower(t *testing.T) {
	durable := opened(2)
	durable.Profile.Durable = true
	doubtful := storeWith(opened(1), held(1, "a", 5), durable, held(2, "b", 6)).Copy(home)
	before := summary(doubtful)
	for _, trust := range []Trust{SyncedOnly, Restored} {
		c := doubtful.Salvage(trust)
		if s := c.session(sessionID(2)); (s.abort != nil) != (trust == Restored) || s.holds.Get("b").unpack("b").Fence != 6 || c.Fence() != 6 {
			t.Errorf("trust %d: the durable session is %+v", trust, s)
		}
		short := c.session(sessionID(1))
		if trust == SyncedOnly && short != nil || trust == Restored && (short.abort == nil || short.holds.Get("a").unpack("a").Fence != 5) {
			t.Errorf("trust %d: the short session is %+v", trust, short)
		}
	}
	if !reflect.DeepEqual(summary(doubtful), before) || doubtful.session(sessionID(1)).abort != nil {
		t.Error("the copy itself changed, though the view may never be active")
	}
}

func TestAnOrphanIsRestoredAsARoot(t *testing.T) {
	child := opened(3)
	child.Profile.Parent = sessionID(1)
	c := storeWith(opened(1), child, lockmgr.Change{Kind: lockmgr.Orphaned, Session: sessionID(3)}).Copy(home)
	if got := c.session(sessionID(3)).profile.Parent; got != (wire.SessionID{}) || child.Profile.Parent != sessionID(1) {
		t.Errorf("its parent is %v in the copy, and %v in the change", got, child.Profile.Parent)
	}
}

func TestAFillHasAllOfALargeSessionThatChangesMeanwhile(t *testing.T) {
	const holds = 2 * maxUnsplitHolds
	for name, meanwhile := range map[string][]lockmgr.Change{
		"it is orphaned":         {{Kind: lockmgr.Orphaned, Session: sessionID(3)}},
		"its profile is revised": {{Kind: lockmgr.Revised, Session: sessionID(3), Profile: opened(3).Profile}},
		"another takes its slot": {{Kind: lockmgr.Closed, Session: sessionID(3)}, opened(5), held(5, "0", 1)},
	} {
		changes := []lockmgr.Change{opened(3)}
		for i := range holds {
			changes = append(changes, held(3, fmt.Sprint(i), 1))
		}
		from, to := storeWith(changes...), apply(new(Store), Record{Kind: Begin, Copy: nextHome})
		fill := from.Copy(home).Fill(nextHome)
		apply(to, fill.Next(nil, holds/4))
		apply(from, batch(meanwhile...))
		apply(to, Record{Kind: Append, Copy: nextHome, Changes: meanwhile})
		for !fill.Done() {
			apply(to, fill.Next(nil, holds/4))
		}
		apply(to, Record{Kind: Complete, Copy: nextHome})
		if got, want := summary(to.Copy(nextHome)), summary(from.Copy(home)); !reflect.DeepEqual(got, want) {
			t.Errorf("if %s, the copies differ: the new one has %v holds of %v", name, got["holds"], want["holds"])
		}
	}
}
