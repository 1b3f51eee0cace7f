package dbwatch

import (
	"maps"
	"testing"
)

func TestATagThatMovesDuringAReadIsNotSeenTwice(t *testing.T) {
	reads := []map[connID]string{
		{1: "moves", 2: "moves", 3: "shared", 4: "shared"},
		{2: "moves", 3: "shared", 4: "shared", 5: "new"},
	}
	got, err := steadyVariables(func() (next map[connID]string, _ error) {
		next, reads = reads[0], reads[1:]
		return next, nil
	})
	if want := (map[connID]string{2: "moves", 3: "shared", 4: "shared"}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

func TestAStatementWithoutANumberIsABlindSpotOnlyIfItLasts(t *testing.T) {
	var m mysql
	for look := range 2 {
		threads := map[connID]*thread{1: {id: 1, busy: true}}
		o := observation{connections: m.connections(threads, 1, nil)}
		m.last = threads
		m.addWait(&o, mysqlWait{}, threads[1])
		if len(o.waits) > 0 || len(o.cannotSee) != look {
			t.Errorf("look %d has the waits %+v, and cannot see %q", look, o.waits, o.cannotSee)
		}
	}
}
