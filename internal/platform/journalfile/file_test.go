package journalfile

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/testrig/testenv"
	"github.com/lockd/lockd/lockmgr"
)

var home = journal.CopyID{View: 3, Home: 7}

// node writes to a File as a lockd node does.
type node struct {
	*File
	t        *testing.T
	path     string
	store    *journal.Store
	log      *journal.Log
	position uint64
	now      wire.Instant
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start returns a node whose copy has one session.
func start(t *testing.T, compactAt int64) *node {
	n := &node{t: t, path: t.TempDir()}
	file, store, size, err := Open(n.path, slog.New(slog.DiscardHandler), func() {})
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	n.File, n.store, n.log = file, store, journal.NewLog(store, size, journal.LogLimits{CompactAt: compactAt, FillChanges: 16})
	n.write(false, journal.Record{Kind: journal.Begin, Copy: home}, journal.Record{Kind: journal.Complete, Copy: home})
	n.change(false, lockmgr.Change{Kind: lockmgr.Opened, Profile: &lockmgr.Profile{}})
	n.awaitWritten()
	return n
}

func (n *node) write(sync bool, records ...journal.Record) {
	for i := range records {
		n.store.Apply(&records[i])
		n.position++
	}
	n.log.Observe(n.Progress(), n.now)
	if job, due := n.log.Next(records, n.position, sync, n.now); due {
		n.Queue(&job)
		n.Flush()
	}
}

func (n *node) change(sync bool, change lockmgr.Change) {
	n.write(sync, journal.Record{Kind: journal.Append, Copy: home, Changes: []lockmgr.Change{change}, Batch: n.position + 1})
}

func (n *node) hold(sync bool, key int) {
	n.change(sync, lockmgr.Change{Kind: lockmgr.Held, Hold: lockmgr.Hold{Key: fmt.Sprint(key), Mode: wire.Exclusive, Fence: 1}})
}

func (n *node) awaitWritten() {
	testenv.Eventually(n.t, "the records are written", func() bool { return n.Progress().Written == n.position })
}

// found returns the copy that a process would find if it started now.
func (n *node) found() (journal.Summary, journal.Totals) {
	dir, err := os.OpenRoot(n.path)
	must(n.t, err)
	defer dir.Close()
	store, _, err := load(dir)
	must(n.t, err)
	return store.Summaries()[0], store.Copy(home).Totals()
}

func TestWhatIsReportedWrittenIsInTheFileThroughCompactions(t *testing.T) {
	n := start(t, 1<<10)
	for i := 0; n.Progress().Replaced < 10; i++ {
		n.hold(i%7 == 0, i%100)
		written := n.Progress().Written
		if summary, _ := n.found(); summary.Batch < written {
			t.Fatalf("the file ends at %d, and %d was reported", summary.Batch, written)
		}
	}
	n.hold(true, 0)
	testenv.Eventually(t, "the last record is synced", func() bool { return n.Progress().Synced == n.position })
	must(t, n.Close())
	if summary, totals := n.found(); summary != n.store.Summaries()[0] || totals.Holds != n.store.Copy(home).Totals().Holds {
		t.Errorf("found %+v with %+v", summary, totals)
	}
}

func TestAFailedWriteIsMendedFromTheStore(t *testing.T) {
	n := start(t, 1<<30)
	readOnly, err := os.Open(filepath.Join(n.path, fileName))
	must(t, err)
	n.mu.Lock()
	discard(&n.current)
	n.current = readOnly
	n.mu.Unlock()
	n.hold(false, 1)
	testenv.Eventually(t, "the write fails", func() bool { return n.Progress().Err != nil })
	n.hold(true, 2)
	if p := n.Progress(); p.Written >= n.position-1 || p.Synced > 0 {
		t.Fatalf("a record that is not in the file is reported: %+v", p)
	}
	testenv.Eventually(t, "the file is mended", func() bool {
		n.now = n.now.Add(wire.Duration(time.Second))
		n.write(false)
		return n.Progress().Err == nil
	})
	n.hold(false, 3)
	n.awaitWritten()
	if _, totals := n.found(); totals.Holds != 3 {
		t.Errorf("found %+v", totals)
	}
}

func TestAFileThatSomebodyElseTouchedIsNotTrusted(t *testing.T) {
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		t.Skip("this system cannot tell")
	}
	for name, c := range map[string]struct {
		touch func(n *node, path string, old []byte) error
		want  journal.Trust
	}{
		"left alone":   {func(*node, string, []byte) error { return nil }, journal.Whole},
		"cut short":    {func(_ *node, path string, old []byte) error { return os.Truncate(path, int64(len(old))) }, journal.Restored},
		"written over": {func(_ *node, path string, old []byte) error { return os.WriteFile(path, old, 0o600) }, journal.Restored},
		"distrusted":   {func(n *node, _ string, _ []byte) error { return errors.Join(n.Close(), Distrust(n.path)) }, journal.Restored},
		"stopped, and copied": {func(n *node, path string, _ []byte) error {
			stopped := n.Close()
			whole, err := os.ReadFile(path)
			return errors.Join(stopped, err, os.Remove(path), os.WriteFile(path, whole, 0o600))
		}, journal.Restored},
	} {
		t.Run(name, func(t *testing.T) {
			began := time.Now()
			n := start(t, 1<<30)
			path := filepath.Join(n.path, fileName)
			old, err := os.ReadFile(path)
			must(t, err)
			n.hold(false, 1)
			n.awaitWritten()
			// The kernel's clock for files is coarse, and a slow write dates its stamp ahead.
			time.Sleep(30*time.Millisecond + 2*time.Since(began))
			must(t, c.touch(n, path, old))
			if summary, _ := n.found(); summary.Trust != c.want {
				t.Errorf("trust is %d, want %d", summary.Trust, c.want)
			}
		})
	}
}

func TestALaterFormatIsRefusedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	const later = "lockd journal 3\nwhatever"
	must(t, os.WriteFile(filepath.Join(dir, fileName), []byte(later), 0o600))
	_, _, _, err := Open(dir, slog.New(slog.DiscardHandler), nil)
	if left, _ := os.ReadFile(filepath.Join(dir, fileName)); !errors.Is(err, journal.ErrNewerFormat) || string(left) != later {
		t.Fatalf("got %v and %q", err, left)
	}
}
