package journal

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

var home = CopyID{View: 3, Home: 7}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openTrusted(t testing.TB, path, boot string) *File {
	t.Helper()
	f, lost, err := open(path, boot)
	must(t, errors.Join(lost, err))
	t.Cleanup(func() { f.Close() })
	return f
}

func write(t testing.TB, f *File, records ...Record) {
	t.Helper()
	for i := range records {
		f.Store().Apply(&records[i])
	}
	must(t, f.Write(records))
}

func sessionID(n uint64) wire.SessionID { return wire.SessionID{Origin: 1, Nonce: n} }

func opened(n uint64) lockmgr.Change {
	return lockmgr.Change{Kind: lockmgr.Opened, Session: sessionID(n), Profile: &lockmgr.Profile{Terms: lockmgr.Terms{Name: "job", TTL: wire.DefaultTTL}}}
}

func held(n uint64, key string, fence wire.Fence) lockmgr.Change {
	return lockmgr.Change{Kind: lockmgr.Held, Session: sessionID(n), Hold: lockmgr.Hold{Key: key, Mode: wire.Exclusive, Fence: fence}}
}

func batch(changes ...lockmgr.Change) Record {
	return Record{Kind: Append, Copy: home, Changes: changes}
}

// started returns a file in which one session holds "a".
func started(t testing.TB) (*File, string) {
	path := filepath.Join(t.TempDir(), "journal")
	f := openTrusted(t, path, "boot-1")
	write(t, f, Record{Kind: Begin, Copy: home}, batch(opened(1), held(1, "a", 5)), Record{Kind: Complete, Copy: home})
	return f, path
}

func contents(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func TestAFileCountsAfterACrashOrACleanStopButNotAfterAPowerCut(t *testing.T) {
	for _, c := range []struct {
		name, boot string
		clean      bool
		want       error
	}{
		{"process crash", "boot-1", false, nil},
		{"clean stop, then reboot", "boot-2", true, nil},
		{"power cut", "boot-2", false, errRebooted},
		{"crash where boots cannot be told apart", "", false, errRebooted},
	} {
		t.Run(c.name, func(t *testing.T) {
			f, path := started(t)
			if c.clean {
				must(t, f.Close())
			}
			store, err := read(bytes.NewReader(contents(t, path)), c.boot)
			if !errors.Is(err, c.want) || err == nil && !reflect.DeepEqual(summary(store.Copy(home)), summary(f.Store().Copy(home))) {
				t.Fatalf("read %+v, %v; want error %v", store, err, c.want)
			}
		})
	}
}

func TestACleanStopVouchesForOneRestartOnly(t *testing.T) {
	f, path := started(t)
	must(t, f.Close())
	openTrusted(t, path, "boot-2")
	if _, err := read(bytes.NewReader(contents(t, path)), "boot-3"); !errors.Is(err, errRebooted) {
		t.Fatalf("got %v", err)
	}
}

func TestATornLastRecordIsDroppedWhole(t *testing.T) {
	f, path := started(t)
	before := len(contents(t, path))
	write(t, f, batch(held(1, "b", 6), held(1, "c", 6)))
	data := contents(t, path)
	for length := before; length < len(data); length++ {
		store, err := read(bytes.NewReader(data[:length]), "boot-1")
		must(t, err)
		if holds := holdsOf(store.Copy(home), 1); len(holds) != 1 || holds["a"].fence != 5 {
			t.Fatalf("cut at %d of %d: holds %v", length, len(data), holds)
		}
	}
}

func TestADamagedByteAnywhereLosesTheCopyRatherThanChangingIt(t *testing.T) {
	_, path := started(t)
	data := contents(t, path)
	for i := range data {
		damaged := bytes.Clone(data)
		damaged[i] ^= 0x40
		if _, err := read(bytes.NewReader(damaged), "boot-1"); !errors.Is(err, errDamaged) {
			t.Fatalf("byte %d: got %v", i, err)
		}
	}
}

func TestALaterFormatIsRefusedAndLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	const later = "lockd journal 2\nwhatever"
	must(t, os.WriteFile(path, []byte(later), 0o600))
	if _, _, err := Open(path); !errors.Is(err, ErrNewerFormat) || string(contents(t, path)) != later {
		t.Fatalf("got %v and %q", err, contents(t, path))
	}
}

func TestAnUnfinishedFillIsNoCopy(t *testing.T) {
	f, path := started(t)
	next := CopyID{View: 4, Home: 7}
	write(t, f, Record{Kind: Begin, Copy: next}, Record{Kind: Append, Copy: next, Changes: []lockmgr.Change{opened(1)}})
	must(t, f.Close())
	if ids := openTrusted(t, path, "boot-1").Store().CompleteIDs(); !reflect.DeepEqual(ids, []CopyID{home}) {
		t.Fatalf("complete copies: %v", ids)
	}
}

func TestRewriteMendsAFailedWrite(t *testing.T) {
	f, path := started(t)
	must(t, f.file.Close())
	record := batch(held(1, "b", 6))
	f.Store().Apply(&record)
	for range 2 {
		if f.Write([]Record{record}) == nil {
			t.Fatal("a write to a broken file succeeded")
		}
	}
	must(t, f.Rewrite())
	write(t, f, batch(held(1, "c", 7)))
	store, err := read(bytes.NewReader(contents(t, path)), "boot-1")
	if err != nil || len(holdsOf(store.Copy(home), 1)) != 3 {
		t.Fatalf("read %+v, %v", store, err)
	}
}

// churn returns a valid change of a few sessions, one of which has many holds.
func churn(rng *rand.Rand, c *Copy, fence wire.Fence) lockmgr.Change {
	n := uint64(max(0, rng.IntN(400)-200))
	key := fmt.Sprint(n, "/", rng.IntN(4000))
	switch s := c.sessions[sessionID(n)]; {
	case s == nil:
		return opened(n)
	case rng.IntN(8000) == 0 || n > 0 && rng.IntN(30) == 0:
		return lockmgr.Change{Kind: lockmgr.Closed, Session: sessionID(n)}
	case rng.IntN(8000) == 0:
		return lockmgr.Change{Kind: lockmgr.Emptied, Session: sessionID(n)}
	case rng.IntN(3) == 0:
		return lockmgr.Change{Kind: lockmgr.Released, Session: sessionID(n), Seq: uint64(fence), Hold: lockmgr.Hold{Key: key}}
	}
	return held(n, key, fence)
}

func TestCompactionUnderWritesLosesNothingAndBoundsTheFile(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	f, path := started(t)
	f.minCompact, f.compactAt = 1<<14, 1<<14
	compactions, interleaved := 0, 0
	for fence := wire.Fence(10); fence < 80_000; fence++ {
		record := batch(churn(rng, f.Store().Copy(home), fence))
		if fence%50 == 0 {
			record.Receipts, record.Settled = []uint64{uint64(fence)}, uint64(max(fence, 200)-200)
		}
		compacting := f.successor != nil
		write(t, f, record)
		if compacting && f.successor != nil {
			interleaved++
		}
		if !compacting || f.successor != nil {
			continue
		}
		compactions++
		store, err := read(bytes.NewReader(contents(t, path)), "boot-1")
		must(t, err)
		if got, want := summary(store.Copy(home)), summary(f.Store().Copy(home)); !reflect.DeepEqual(got, want) {
			t.Fatalf("after compaction %d the file differs from the store", compactions)
		}
	}
	if size := len(contents(t, path)); compactions < 5 || interleaved < 10 || size > 1<<20 {
		t.Fatalf("%d compactions, %d writes during them, %d bytes", compactions, interleaved, size)
	}
}

func holdsOf(c *Copy, n uint64) map[string]hold {
	return maps.Collect(c.sessions[sessionID(n)].holds.All())
}

func summary(c *Copy) map[string]any {
	all := map[string]any{"fence": c.fence, "receipts": c.receipts}
	for id, s := range c.sessions {
		all[id.String()] = s.seq
		for key, h := range s.holds.All() {
			all[id.String()+key] = h
		}
	}
	return all
}

// The file in testdata is of format 1, which every later release must read.
func TestFormatOneStillOpens(t *testing.T) {
	store, err := read(bytes.NewReader(contents(t, "testdata/format-1")), "any boot")
	must(t, err)
	c := store.Copy(home)
	s := c.sessions[sessionID(1)]
	if s.profile.Name != "job" || s.profile.Labels["team"] != "billing" || s.profile.Owner != "ci" || s.seq != 4 ||
		s.holds.Get("a") != (hold{fence: 5, mode: wire.Exclusive}) || s.holds.Get("pool") != (hold{6, 77, 2, wire.Permit}) ||
		s.abort.Incident.ID != "9" || !c.HasReceipt(9) || c.Fence() != 6 {
		t.Fatalf("read %+v with %+v", c, s)
	}
}

func FuzzRead(f *testing.F) {
	sample := batch(opened(1), held(1, "a", 5))
	body, _ := sample.MarshalMsg(nil)
	f.Add(body, contents(f, "testdata/format-1"))
	f.Fuzz(func(t *testing.T, body, file []byte) {
		// The first has good checksums, so that the record decoder is reached.
		framed := appendRecord(appendText([]byte(formatLine), "boot"), &Record{Kind: Begin, Copy: home})
		for _, data := range [][]byte{appendText(framed, string(body)), file} {
			if store, err := read(bytes.NewReader(data), "boot"); (store == nil) == (err == nil) {
				t.Fatalf("read %v, %v", store, err)
			}
		}
	})
}
