package datadir

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestRetiredNodeIsSetAsideWholeEvenAfterACrash(t *testing.T) {
	path, rejoin := t.TempDir(), []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:9")}
	old := open(t, path)
	for _, name := range []string{RaftFile, JournalFile, JournalFile + ".next", "lockd.yaml"} {
		write(t, old.Path(name), name)
	}
	_, err := old.Enlist(Cluster{ID: 7})
	testenv.Check(t, err, old.Update(func(identity *Identity) { identity.Retired, identity.Rejoin = true, rejoin }), old.Close())
	aside := old.SetAsidePath(old.ID)
	testenv.Check(t, os.Mkdir(aside, 0o700), os.Rename(old.Path(RaftFile), filepath.Join(aside, RaftFile))) // as far as a crash let it come

	fresh := open(t, path)
	if fresh.ID == old.ID || fresh.Cluster() != 0 || !slices.Equal(fresh.Identity().Rejoin, rejoin) {
		t.Errorf("the new node is %+v", fresh.Identity())
	}
	if exists(fresh.Path(JournalFile)) || exists(fresh.Path(JournalFile+".next")) || !exists(fresh.Path("lockd.yaml")) {
		t.Error("want the journal moved, and the operator's file left")
	}
	if kept := open(t, aside); kept.ID != old.ID || kept.Cluster() != 7 || !exists(kept.Path(JournalFile)) {
		t.Errorf("what was set aside opens as %+v", kept.Identity())
	}
}
