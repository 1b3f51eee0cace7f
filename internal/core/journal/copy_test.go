package journal

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

func storeWith(changes ...lockmgr.Change) *Store {
	store := new(Store)
	for _, record := range []Record{{Kind: Begin, Copy: home}, batch(changes...), {Kind: Complete, Copy: home}} {
		store.Apply(&record)
	}
	return store
}

func inheritIn(store *Store, bequest Record) *Copy {
	for _, record := range []Record{{Kind: Begin, Copy: bequest.Copy}, bequest, {Kind: Complete, Copy: bequest.Copy}} {
		store.Apply(&record)
	}
	return store.Copy(bequest.Copy)
}

func TestABackupInheritsItsHomesCopyHoweverMuchOfTheEndItHad(t *testing.T) {
	rng, next := rand.New(rand.NewPCG(3, 4)), CopyID{View: 4, Home: 7}
	for range 30 {
		own := storeWith().Copy(home)
		changes := make([]lockmgr.Change, 2000)
		for i := range changes {
			changes[i] = churn(rng, own, wire.Fence(i+1))
			own.change(&changes[i])
		}
		acknowledged := rng.IntN(len(changes))
		backup := storeWith(changes[:acknowledged+rng.IntN(len(changes)-acknowledged+1)]...)
		base := summary(backup.Copy(home))

		if !reflect.DeepEqual(summary(inheritIn(backup, own.Bequest(home, next, changes[acknowledged:]))), summary(own)) {
			t.Fatal("the backup's new copy differs from its home's")
		}
		if !reflect.DeepEqual(summary(backup.Copy(home)), base) {
			t.Fatal("the old copy changed, though the new view may never be active")
		}
	}
}

func TestNothingIsInheritedFromACopyThatIsMissing(t *testing.T) {
	bequest := storeWith(opened(1)).Copy(home).Bequest(home, CopyID{View: 4, Home: 7}, nil)
	if c := inheritIn(new(Store), bequest); c != nil {
		t.Fatalf("%+v counts as complete", c)
	}
}
