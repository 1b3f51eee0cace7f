package lockmgr

import (
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

type noEffects struct{}

func (noEffects) Send(wire.NodeID, Message)        {}
func (noEffects) Journal(Change, bool)             {}
func (noEffects) Answer(Caller, wire.Answer, bool) {}
func (noEffects) Suspect()                         {}

func scatteredID(i uint64) wire.SessionID { return idOf(i * 0x9e3779b97f4a7c15) }

// journalOf returns the changes that restore some sessions with one hold each.
func journalOf(sessions uint64) (changes []Change) {
	for i := range sessions {
		changes = append(changes,
			Change{Kind: Opened, Session: scatteredID(i), Profile: &Profile{Terms: Terms{TTL: spec.TTL}}},
			Change{Kind: Held, Session: scatteredID(i), Hold: Hold{Key: fmt.Sprint("key/", i), Mode: wire.Exclusive, Fence: 1}})
	}
	return changes
}

func restored(changes []Change) *Manager {
	m := New(Config{Self: 1, Limits: roomy, Effects: noEffects{}, Stats: new(wire.Stats)}, 0)
	m.Reserve(len(changes)/2, len(changes)/2)
	for _, change := range changes {
		m.Restore(change)
	}
	return m
}

func TestRestoreTakesSessionsInAnyOrderAndPastEveryLimit(t *testing.T) {
	r := newRig(1, Limits{})
	m := r.nodes[0]
	m.SetByteLimit(1)
	m.Suspend()
	r.pass(60 * second)
	for _, session := range []uint64{3, 1, 2} {
		m.Restore(Change{Kind: Opened, Session: idOf(session), Profile: &Profile{Terms: Terms{TTL: spec.TTL}}})
	}
	for _, session := range []uint64{1, 2, 3} {
		m.Restore(Change{Kind: Held, Session: idOf(session), Hold: Hold{Key: fmt.Sprint("k", session), Mode: wire.Exclusive, Fence: 7}})
	}
	r.pass(60 * second)
	m.Resume(nil, wire.RolePreferred)

	var got []string
	sessions, _ := m.Sessions(wire.SessionQuery{Limit: 10})
	for _, s := range sessions {
		got = append(got, fmt.Sprint(s.Locks[0].Key, " for ", s.ValidForMS))
	}
	if want := []string{"k1 for 10000", "k2 for 10000", "k3 for 10000"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	r.pass(spec.TTL)
	wantEmpty(t, m)
}

// The bytes are what the first release wrote for this change.
func TestARecordWithFewerFieldsStillDecodes(t *testing.T) {
	stored, err := hex.DecodeString("96019201020395a16b030405069296a36a6f62d300004e94914f00000781a161a162c308a5616c696365c0")
	if err != nil {
		t.Fatal(err)
	}
	want := Change{
		Kind: Opened, Session: idOf(2), Seq: 3, Hold: Hold{Key: "k", Mode: wire.Permit, Fence: 4, Count: 5, Since: 6},
		Profile: &Profile{Terms: Terms{"job", wire.MaxTTL, 7, map[string]string{"a": "b"}, true, 8}, Owner: "alice"},
	}
	var got Change
	rest, err := got.UnmarshalMsg(stored)
	if err != nil || len(rest) > 0 || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v with %+v, %d bytes left, %v", got, got.Profile, len(rest), err)
	}
	if !got.Profile.IsDurable() {
		t.Error("its long lease does not make it durable")
	}
}

func BenchmarkRestore(b *testing.B) {
	changes := journalOf(500_000)
	b.ReportAllocs()
	for b.Loop() {
		restored(changes).Resume(nil, wire.RolePreferred)
	}
}
