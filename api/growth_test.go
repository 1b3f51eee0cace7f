package api

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/tinylib/msgp/msgp"

	"github.com/lockd/lockd/api/wire"
)

// v1Sample returns a message that the codec of commit 3ccbd33 wrote.
func v1Sample(t *testing.T, name string) []byte {
	message, err := os.ReadFile("testdata/v1-" + name + ".msgpack")
	if err != nil {
		t.Fatal(err)
	}
	return message
}

func untyped(t *testing.T, message []byte) any {
	value, rest, err := msgp.ReadIntfBytes(message)
	if err != nil || len(rest) > 0 {
		t.Fatalf("%v, with %d bytes left", err, len(rest))
	}
	return value
}

// fromTheFuture adds fields to a message and to every record in it. Those that
// wire knows come first, and are given for a record by its length.
func fromTheFuture(t *testing.T, message []byte, known map[int][]any) []byte {
	unknown := []any{"a new field", []any{map[string]any{"x": 1}}}
	var grow func(value any) any
	grow = func(value any) any {
		switch value := value.(type) {
		case map[string]any:
			for name := range value {
				value[name] = grow(value[name])
			}
		case []any:
			for i := range value {
				value[i] = grow(value[i])
			}
			// Unlike a list's entries, a record's fields include a number.
			if slices.ContainsFunc(value, func(v any) bool { return v != nil && reflect.TypeOf(v).ConvertibleTo(reflect.TypeFor[float64]()) }) {
				return slices.Concat(value, known[len(value)], unknown)
			}
		}
		return value
	}
	fields := untyped(t, message).([]any)
	for i := range fields {
		fields[i] = grow(fields[i])
	}
	grown, err := msgp.AppendIntf(nil, slices.Concat(fields, known[0], unknown))
	if err != nil {
		t.Fatal(err)
	}
	return grown
}

// fieldsAfter returns the fields that a record has gained since it had so many.
func fieldsAfter(t *testing.T, count int, record msgp.Marshaler) []any {
	encoded, _ := record.MarshalMsg(nil)
	return untyped(t, encoded).([]any)[count:]
}

func TestCallsDecodeWithFewerFieldsOrMore(t *testing.T) {
	spec := &wire.SessionSpec{Name: "billing", TTL: wire.DefaultTTL, Priority: -3, Labels: map[string]string{"team": "pay"}, ReleaseOnDeadlock: true, StartedAt: 1.7e18}
	want := wire.Call{ID: 1, Op: wire.OpAcquire, Session: wire.SessionID{Nonce: 7}, Open: spec, Seq: 1, Wait: wire.DefaultWait,
		Locks: []wire.Claim{{Key: "a", Mode: wire.Exclusive}, {Key: "pool", Mode: wire.Permit, Limit: 5, Count: 2}}}
	old := v1Sample(t, "calls")
	var decoder frameDecoder
	for _, spec.Durable = range []bool{true, false} {
		message := old
		if spec.Durable {
			message = fromTheFuture(t, old, map[int][]any{6: fieldsAfter(t, 6, spec), 11: fieldsAfter(t, 11, &want)})
		}
		calls, err := decoder.decode(message)
		if err != nil || len(calls) != 2 || !reflect.DeepEqual(calls[0], want) || !reflect.DeepEqual(calls[1].Open, spec) {
			t.Errorf("durable %v: got %+v, %v", spec.Durable, calls, err)
		}
	}
}

func TestAnswersDecodeWithMoreFields(t *testing.T) {
	var old, grown wire.Answers
	if _, err := old.UnmarshalMsg(v1Sample(t, "answers")); err != nil {
		t.Fatal(err)
	}
	notice := append(fieldsAfter(t, 0, &wire.Notice{Kind: 999}), "a new field")
	rest, err := grown.UnmarshalMsg(fromTheFuture(t, v1Sample(t, "answers"), map[int][]any{0: {[]any{notice}}, 9: fieldsAfter(t, 9, &wire.Answer{}), 5: fieldsAfter(t, 5, &wire.Hold{})}))
	old.Notices = []wire.Notice{{Kind: 999}}
	if err != nil || len(rest) > 0 || !reflect.DeepEqual(grown, old) {
		t.Errorf("got %+v, %v; want %+v", grown, err, old)
	}
}

func TestV1ClientsGetTheShapesThatTheyKnow(t *testing.T) {
	old := v1Sample(t, "answers")
	var answers wire.Answers
	if _, err := answers.UnmarshalMsg(old); err != nil {
		t.Fatal(err)
	}
	answers.Notices = []wire.Notice{{Kind: wire.NoticeLeaving}}
	present, _ := answers.MarshalMsg(nil)
	for name, message := range map[string][]byte{"present": present, "future": fromTheFuture(t, present, nil)} {
		trimmed, _ := v1Message(nil, message)
		if got, want := untyped(t, trimmed), untyped(t, old); !sameButForNewKeys(got, want) {
			t.Errorf("a %s message became\n%v, want\n%v", name, got, want)
		}
	}
}

func sameButForNewKeys(got, want any) bool {
	switch want := want.(type) {
	case []any:
		got, ok := got.([]any)
		return ok && slices.EqualFunc(got, want, sameButForNewKeys)
	case map[string]any:
		got, ok := got.(map[string]any)
		for name := range want {
			ok = ok && sameButForNewKeys(got[name], want[name])
		}
		return ok
	}
	gotNumber, wantNumber := reflect.ValueOf(got), reflect.ValueOf(want)
	if want != nil && got != nil && wantNumber.CanInt() && gotNumber.CanUint() {
		return int64(gotNumber.Uint()) == wantNumber.Int()
	}
	return got == want
}

func TestEmptyClaimsCannotFillTheMemory(t *testing.T) {
	const calls = 100
	call := msgp.AppendArrayHeader([]byte{0x96, 1, byte(wire.OpAcquire), 0x90, 0xc0, 0}, wire.MaxKeys)
	call = append(call, bytes.Repeat([]byte{0x90}, wire.MaxKeys)...)
	frame := func(calls int) []byte {
		return append(msgp.AppendArrayHeader([]byte{0x91}, uint32(calls)), bytes.Repeat(call, calls)...)
	}
	if _, err := new(frameDecoder).decode(frame(1)); err != nil {
		t.Fatal(err)
	}
	if _, err := new(frameDecoder).decode(frame(calls)); err == nil {
		t.Error("a million claims were decoded")
	}
}
