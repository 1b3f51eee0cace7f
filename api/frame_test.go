package api

import (
	"bytes"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func frameOf(calls ...wire.Call) []byte {
	frame, _ := (&wire.Calls{Calls: calls}).MarshalMsg(nil)
	return frame
}

func lockCall(id uint64, keys ...string) wire.Call {
	call := wire.Call{ID: id, Op: wire.OpAcquire}
	for _, key := range keys {
		call.Locks = append(call.Locks, wire.Claim{Key: key, Mode: wire.Exclusive})
	}
	return call
}

func TestDecodingLeavesAloneWhatTheNodeKept(t *testing.T) {
	var decoder frameDecoder
	var sent, kept []wire.Call
	for i := range 3 * claimsPerBlock {
		one, two := lockCall(1, strings.Repeat("a", i+1)), lockCall(2, "b", strings.Repeat("c", i+1))
		one.Open = &wire.SessionSpec{Priority: int64(i), Labels: map[string]string{"i": one.Locks[0].Key}}
		calls, err := decoder.decode(frameOf(one, two))
		if err != nil {
			t.Fatal(err)
		}
		sent, kept = append(sent, one, two), append(kept, calls...)
	}
	if !reflect.DeepEqual(kept, sent) {
		t.Errorf("later messages changed earlier calls:\n got %+v\nwant %+v", kept, sent)
	}
}

func TestFrameThatOverstatesItsContentsAllocatesLittle(t *testing.T) {
	many := lockCall(1, make([]string, wire.MaxKeys)...)
	for name, frame := range map[string][]byte{
		"four billion calls": {0x91, 0xdd, 0xff, 0xff, 0xff, 0xff},
		"4,096 calls":        {0x91, 0xdc, 0x10, 0x00},
		"10,000 keys":        frameOf(many)[:20],
		"a 4 GiB key":        bytes.Replace(frameOf(lockCall(1, "k")), []byte("\xa1k"), []byte("\xdb\xff\xff\xff\xff"), 1),
		"trailing bytes":     append(frameOf(), 0),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := new(frameDecoder).decode(frame)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || allocated > 512<<10 {
			t.Errorf("%s: error %v after allocating %d bytes", name, err, allocated)
		}
	}
}

func FuzzFrame(f *testing.F) {
	open := lockCall(7, "a", "b", "a")
	open.Open = &wire.SessionSpec{Name: "n", TTL: wire.DefaultTTL, Labels: map[string]string{"a": "b"}}
	f.Add(frameOf())
	f.Add(frameOf(open, lockCall(8, "c"), wire.Call{ID: 9, Op: wire.OpGet}))
	f.Fuzz(func(t *testing.T, frame []byte) {
		calls, err := new(frameDecoder).decode(frame)
		if err != nil {
			return
		}
		var reference wire.Calls
		if _, err := reference.UnmarshalMsg(frame); err != nil || len(reference.Calls) != len(calls) {
			t.Fatalf("the generated decoder disagrees: %v", err)
		}
		for i := range calls {
			got, want := &calls[i], &reference.Calls[i]
			if (got.Validate() == nil) != (want.Validate() == nil) || got.Validate() == nil && !reflect.DeepEqual(got, want) {
				t.Errorf("call %d is %+v, and the generated decoder has %+v", i, got, want)
			}
		}
	})
}
