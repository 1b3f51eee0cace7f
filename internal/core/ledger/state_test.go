package ledger

import (
	"reflect"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// apply also checks what every command promises: it leaves the state that it was
// given alone, and a second copy of it does nothing.
func apply(t *testing.T, s State, command Command) (State, []wire.Event) {
	t.Helper()
	before, _ := s.MarshalMsg(nil)
	next, events := s.Apply(command)
	if after, _ := s.MarshalMsg(nil); string(before) != string(after) {
		t.Fatal("Apply changed its receiver")
	}
	if again, more := next.Apply(command); !reflect.DeepEqual(again, next) || more != nil {
		t.Fatalf("a repeated command had an effect: %+v", command)
	}
	return next, events
}

func activated(t *testing.T, s State, view View, ready ...Ready) State {
	t.Helper()
	s, _ = apply(t, s, Command{Propose: &Propose{IfVersion: s.Config.Version, View: view}})
	s, _ = apply(t, s, Command{Activate: &Activate{View: s.Config.Next.Number, Ready: ready, Headroom: 1000}})
	return s
}

func twoMembers(t *testing.T) State {
	return activated(t, State{}, View{Members: []Member{{ID: 1}, {ID: 2}}}, Ready{Clock: 40, Bound: 30}, Ready{Clock: 70, Bound: 30})
}

func TestAViewStartsAboveEveryClockWithAnOriginForEachMember(t *testing.T) {
	c := twoMembers(t).Config
	if c.Floor != 70 || c.Ceiling != 1070 || c.Active.Members[0].Origin != 1 || c.Active.Members[1].Origin != 2 || c.Grace != 0 {
		t.Fatalf("%+v", c)
	}
}

func TestAViewCannotBecomeActiveOnceThereIsALaterOne(t *testing.T) {
	s := twoMembers(t)
	for range 2 {
		s, _ = apply(t, s, Command{Propose: &Propose{IfVersion: s.Config.Version, View: View{Members: []Member{{ID: 1}}}}})
	}
	if s, _ = apply(t, s, Command{Activate: &Activate{View: 2, Ready: []Ready{{}}}}); s.Config.Active.Number != 1 || s.Config.Next.Number != 3 {
		t.Fatalf("%+v", s.Config)
	}
}

func TestALostHomeCostsItsLeaseBoundAndTheFencesUpToTheCeiling(t *testing.T) {
	s, _ := apply(t, twoMembers(t), Command{SetBound: &SetBound{View: 1, Node: 2, Bound: Bound{TTL: 600, Seq: 2}}})
	s, _ = apply(t, s, Command{SetBound: &SetBound{View: 1, Node: 2, Bound: Bound{TTL: 30, Seq: 1}}}) // late
	s = activated(t, s, View{Members: []Member{{ID: 1}}, Lost: []wire.NodeID{2}}, Ready{Clock: 45})
	if c := s.Config; c.Floor != 1070 || c.Ceiling != 2070 || c.Grace != 600 {
		t.Fatalf("%+v", c)
	}
	if s, _ = apply(t, s, Command{EndGrace: &EndGrace{GraceView: 1}}); s.Config.Grace == 0 {
		t.Fatal("the end of an earlier grace period ended this one")
	}
	if s, _ = apply(t, s, Command{EndGrace: &EndGrace{GraceView: 2}}); s.Config.Grace != 0 {
		t.Fatal("the grace period did not end")
	}
}

func TestTheCeilingStaysExactInJSON(t *testing.T) {
	if s, _ := apply(t, twoMembers(t), Command{Raise: &Raise{Ceiling: 1 << 60}}); s.Config.Ceiling != 1<<53-1 {
		t.Fatal(s.Config.Ceiling)
	}
}

func TestOnlyRealAbortsAndUnbreakableDeadlocksBecomeIncidents(t *testing.T) {
	verdicts := []waitgraph.Verdict{{Wait: 1}, {Wait: 2}, {Fingerprint: 99}}
	s, events := apply(t, twoMembers(t), Command{Judge: &Judge{View: 1, Verdicts: verdicts}})
	if len(events) != 0 || s.Verdicts.Settled() != 0 {
		t.Fatalf("%v before any outcome", events)
	}
	s, events = apply(t, s, Command{Settle: &Settle{IfLast: 3, CarriedOut: []uint64{2}}})
	if len(events) != 2 || events[0].Deadlock.ID != "2" || events[1].Deadlock.ID != "3" ||
		!reflect.DeepEqual(s.Verdicts, Verdicts{Last: 3, OpenView: 1, Unbroken: []uint64{99}, Events: 2}) {
		t.Fatalf("%+v, %+v", events, s.Verdicts)
	}
}

func TestVerdictsFromAStaleCutAreRefused(t *testing.T) {
	s := twoMembers(t)
	for _, judge := range []Judge{{View: 0}, {View: 1, IfLast: 5}} {
		judge.Verdicts = []waitgraph.Verdict{{Wait: 1}}
		if after, _ := apply(t, s, Command{Judge: &judge}); after.Verdicts.Last != 0 {
			t.Errorf("%+v was taken", judge)
		}
	}
}
