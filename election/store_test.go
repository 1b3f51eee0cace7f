package election

import (
	"bytes"
	"os"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func openDir(t *testing.T) *datadir.Dir {
	dir, err := datadir.Open(t.TempDir())
	testenv.Check(t, err)
	t.Cleanup(func() { dir.Close() })
	return dir
}

func mustOpenStore(t *testing.T, dir *datadir.Dir) *store {
	s, err := openStore(dir)
	testenv.Check(t, err)
	return s
}

// vote makes the calls that Raft does.
func vote(t *testing.T, s raft.StableStore, term uint64, candidate string) {
	testenv.Check(t, s.SetUint64([]byte("CurrentTerm"), term), s.SetUint64([]byte("LastVoteTerm"), term), s.Set([]byte("LastVoteCand"), []byte(candidate)))
}

func TestVoteStoredUnderRaftsOwnKeysIsKept(t *testing.T) {
	dir := openDir(t)
	plain, err := raftboltdb.NewBoltStore(dir.Path(datadir.RaftFile))
	testenv.Check(t, err)
	vote(t, plain, 7, "alice")
	testenv.Check(t, plain.SetUint64([]byte("CurrentTerm"), 8), plain.Close())

	for _, want := range []ballot{{8, 7, "alice"}, {9, 9, "bob"}} {
		s := mustOpenStore(t, dir)
		if got := s.current(); got != want {
			t.Errorf("the ballot is %+v, want %+v", got, want)
		}
		vote(t, s, 9, "bob")
		testenv.Check(t, s.Close())
	}
}

func TestVoteTakesOneWriteBeforeItCanHaveAnEffect(t *testing.T) {
	for effect, test := range map[string]struct {
		cause  func(*store) error
		writes int
	}{
		"a message": {func(s *store) error { return (&health{store: s}).maySend() }, 1},
		"an entry":  {func(s *store) error { return s.StoreLog(&raft.Log{Index: 1, Term: 3}) }, 2},
	} {
		dir, writes := openDir(t), 0
		s := mustOpenStore(t, dir)
		s.disk.fault = func() error { writes++; return nil }
		vote(t, s, 3, "alice")
		testenv.Check(t, test.cause(s), s.file.Close()) // as in a crash, nothing more is saved
		s = mustOpenStore(t, dir)
		if got := s.current(); got != (ballot{3, 3, "alice"}) || writes != test.writes {
			t.Errorf("after %s and %d writes, the ballot is %+v", effect, writes, got)
		}
		testenv.Check(t, s.Close())
	}
}

func TestOversizedFileGivesItsSpaceBack(t *testing.T) {
	dir := openDir(t)
	s := mustOpenStore(t, dir)
	vote(t, s, 3, "alice")
	testenv.Check(t, s.StoreLog(&raft.Log{Index: 5, Term: 3, Data: []byte("kept")}), s.Close(), os.Truncate(s.path(), 2*maxFileBytes))
	s = mustOpenStore(t, dir)
	testenv.Check(t, s.shrink(), s.StoreLog(&raft.Log{Index: 6, Term: 3}), s.Close())

	s = mustOpenStore(t, dir)
	defer s.Close()
	var entry raft.Log
	info, err := os.Stat(s.path())
	testenv.Check(t, err, s.GetLog(6, &entry), s.GetLog(5, &entry))
	if info.Size() > 1<<20 || string(entry.Data) != "kept" || s.current() != (ballot{3, 3, "alice"}) {
		t.Errorf("the file has %d bytes, entry %q and ballot %+v", info.Size(), entry.Data, s.current())
	}
}

func TestLogIsBoundedInBytesAndAReturningNodeCatchesUp(t *testing.T) {
	nodes := found(t, 3)
	absent, present := nodes[2], nodes[:2]
	absent.stop()
	large := append([]byte("large"), bytes.Repeat([]byte{0}, 700<<10)...)
	for range maxLogBytes/len(large) + 4 {
		onLeader(t, present, func(n *node) error { _, err := n.Cluster.Apply(large); return err })
	}
	for _, n := range present {
		testenv.Eventually(t, "the log is cut", func() bool {
			first, _ := n.store.FirstIndex()
			_, size := n.store.sizes.total()
			return first > 1 && size < maxLogBytes*3/4
		})
	}
	absent.start()
	say(t, "back", nodes...)
	if got := len(absent.said()); got < maxLogBytes/len(large)+5 {
		t.Errorf("it has %d words", got)
	}
}
