package journal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/tinylib/msgp/msgp"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

const writtenAt = wire.Instant(1e18)

var asWritten = Found{Provenance: Provenance{Cache: "boot-1", File: "inode-1"}, Changed: writtenAt}

func appendRecords(file []byte, records ...Record) []byte {
	for i := range records {
		file = appendRecord(file, &records[i])
	}
	return slices.Clip(file)
}

// started returns a file in which one session holds "a".
func started() []byte {
	return appendRecords(AppendStamp(AppendHead(nil, asWritten.Provenance), writtenAt), filled(batch(opened(1), held(1, "a", 5)))...)
}

func TestHowFarAFileIsTrusted(t *testing.T) {
	found := func(cache, file string, changedAfter wire.Duration) Found {
		return Found{Provenance: Provenance{cache, file}, Changed: writtenAt.Add(changedAfter)}
	}
	crashed, stopped, later := started(), AppendCleanStop(started()), 2*StampSlack
	for _, c := range []struct {
		name  string
		file  []byte
		found Found
		want  Trust
	}{
		{"a crash of the process", crashed, asWritten, Whole},
		{"a clean stop, a reboot and a chown", stopped, found("boot-2", "inode-1", later), Whole},
		{"a loss of power", crashed, found("boot-2", "inode-1", later), SyncedOnly},
		{"a loss of power that left rubbish", append(started(), make([]byte, 100)...), found("boot-2", "inode-1", 0), SyncedOnly},
		{"a crash where boots cannot be told apart", crashed, found("", "inode-1", 0), SyncedOnly},
		{"a write that failed within its stamp", AppendStamp(started(), 0)[:len(crashed)+15], found("boot-1", "inode-1", later), Whole},
		{"a copy of a running node's file", crashed, found("boot-1", "inode-2", 0), Restored},
		{"a copy of a stopped node's file", stopped, found("boot-1", "inode-2", 0), Restored},
		{"an older copy written over the file", crashed, found("boot-1", "inode-1", later), Restored},
	} {
		store, trust, err := Read(bytes.NewReader(c.file), c.found)
		if want := []Summary{{ID: home, Trust: c.want}}; err != nil || trust != c.want || !slices.Equal(store.Summaries(), want) {
			t.Errorf("%s: trust %d, %v; want %d", c.name, trust, err, c.want)
		}
	}
}

func TestDoubtOutlivesARewrite(t *testing.T) {
	store := storeWith(opened(1))
	store.Doubt(SyncedOnly)
	file := AppendHead(nil, asWritten.Provenance)
	for image := store.Image(10); !image.Done(); {
		file = image.Append(file)
	}
	again, _, err := Read(bytes.NewReader(AppendCleanStop(file)), asWritten)
	if err != nil || again.Copy(home).trust != SyncedOnly {
		t.Fatalf("read %+v, %v", again, err)
	}
}

func TestATornLastRecordIsDroppedWhole(t *testing.T) {
	file := appendRecords(started(), batch(held(1, "b", 6), held(1, "c", 6)))
	for length := len(started()); length < len(file); length++ {
		store, trust, err := Read(bytes.NewReader(file[:length]), asWritten)
		if err != nil || trust != Whole || store.Copy(home).Totals().Holds != 1 {
			t.Fatalf("cut at %d of %d: trust %d, %v", length, len(file), trust, err)
		}
	}
}

func TestADamagedByteAnywhereLosesTheCopyRatherThanChangingIt(t *testing.T) {
	for i := range started() {
		damaged := started()
		damaged[i] ^= 0x40
		if _, _, err := Read(bytes.NewReader(damaged), asWritten); !errors.Is(err, ErrUnusable) {
			t.Fatalf("byte %d: got %v", i, err)
		}
	}
}

func TestAnUnfinishedFillIsNoCopy(t *testing.T) {
	file := appendRecords(started(), Record{Kind: Begin, Copy: nextHome}, Record{Kind: Append, Copy: nextHome})
	if store, _, err := Read(bytes.NewReader(file), asWritten); err != nil || len(store.Summaries()) != 1 {
		t.Fatalf("read %+v, %v", store, err)
	}
}

func TestARecordMayHaveFieldsThatThisReleaseDoesNotKnow(t *testing.T) {
	known, _ := new(batch(held(1, "b", 6))).MarshalMsg(nil)
	fields, rest, _ := msgp.ReadArrayHeaderBytes(known)
	grown := msgp.AppendString(append(msgp.AppendArrayHeader(beginFrame(started()), fields+1), rest...), "new")
	store, _, err := Read(bytes.NewReader(endFrame(grown, len(started()))), asWritten)
	if err != nil || store.Copy(home).Totals().Holds != 2 {
		t.Fatalf("read %+v, %v", store, err)
	}
}

func formatOne(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/format-1")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// The file in testdata is of format 1, which every later release must read.
func TestFormatOneStillOpens(t *testing.T) {
	store, trust, err := Read(bytes.NewReader(formatOne(t)), Found{BootID: "any boot"})
	if err != nil || trust != Whole {
		t.Fatal(trust, err)
	}
	c := store.Copy(home)
	s := c.session(wire.SessionID{Origin: 1, Nonce: 1})
	if s.profile.Name != "job" || s.profile.Labels["team"] != "billing" || s.profile.Owner != "ci" || s.seq != 4 ||
		s.holds.Get("a") != packHold(&lockmgr.Hold{Fence: 5, Mode: wire.Exclusive}) || s.holds.Get("pool") != packHold(&lockmgr.Hold{Fence: 6, Since: 77, Count: 2, Mode: wire.Permit}) ||
		s.abort.Incident.ID != "9" || !c.HasReceipt(9) || c.Fence() != 6 {
		t.Fatalf("read %+v with %+v", c, s)
	}
	crashed := formatOne(t)[:len(formatOne(t))-frameHeader]
	if _, _, err := Read(bytes.NewReader(crashed), Found{BootID: "any boot"}); !errors.Is(err, ErrUnusable) {
		t.Errorf("after a loss of power: %v", err)
	}
}

func TestCompactionUnderWritesLosesNothingAndBoundsTheFile(t *testing.T) {
	rng, file, store := rand.New(rand.NewPCG(1, 2)), started(), storeWith(opened(1), held(1, "a", 5))
	log := NewLog(store, int64(len(file)), LogLimits{CompactAt: 1 << 14, FillChanges: 100})
	var successor []byte
	var progress Progress
	interleaved := 0
	for fence := wire.Fence(10); fence < 60_000; fence++ {
		record := batch(churn(rng, store.Copy(home), fence))
		record.Batch = uint64(fence)
		if fence%50 == 0 {
			record.Receipts, record.Settled = []uint64{uint64(fence)}, uint64(max(fence, 200)-200)
		}
		store.Apply(&record)
		job, _ := log.Next([]Record{record}, uint64(fence), false, 0)
		file, successor = append(file, job.Records...), append(successor, job.Records...)
		if job.Start {
			successor = AppendStamp(AppendHead(nil, asWritten.Provenance), writtenAt)
		}
		successor = append(successor, job.Fill...)
		if !job.Replace {
			interleaved += min(len(job.Fill), 1)
			continue
		}
		file, successor = successor, nil
		progress.Replaced++
		log.Observe(progress, 0)
		read, _, err := Read(bytes.NewReader(file), asWritten)
		if err != nil || !reflect.DeepEqual(summary(read.Copy(home)), summary(store.Copy(home))) || !slices.Equal(read.Summaries(), store.Summaries()) {
			t.Fatalf("after compaction %d the file differs from the store: %v", progress.Replaced, err)
		}
	}
	if progress.Replaced < 5 || interleaved < 10 || len(file) > 1<<20 {
		t.Fatalf("%d compactions, %d writes during them, %d bytes", progress.Replaced, interleaved, len(file))
	}
}

func FuzzRead(f *testing.F) {
	body, _ := new(batch(opened(1), held(1, "a", 5))).MarshalMsg(nil)
	f.Add(body, formatOne(f))
	f.Add(body, started())
	f.Fuzz(func(t *testing.T, body, file []byte) {
		// The first has good checksums, so that the record decoder is reached.
		framed := endFrame(append(beginFrame(started()), body...), len(started()))
		for _, data := range [][]byte{framed, file} {
			if store, _, err := Read(bytes.NewReader(data), asWritten); (store == nil) == (err == nil) {
				t.Fatalf("read %v, %v", store, err)
			}
		}
	})
}
