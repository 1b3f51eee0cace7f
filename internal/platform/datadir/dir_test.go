package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func open(t *testing.T, path string) *Dir {
	t.Helper()
	dir, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dir.Close() })
	return dir
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestIdentityLastsAndTheFirstClusterIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "not", "yet")
	dir := open(t, path)
	write(t, dir.Path(RaftFile), "")
	first := NewCluster(dir.ID).ID
	for _, cluster := range []ClusterID{first, 7} {
		if got, err := dir.Enlist(Cluster{ID: cluster}); got != first || err != nil {
			t.Fatalf("Enlist(%v) = %v, %v; want %v", cluster, got, err, first)
		}
	}
	dir.Close()
	if again := open(t, path); again.ID == 0 || again.ID != dir.ID || again.Cluster() != first || first.Founder() != dir.ID {
		t.Errorf("reopened as %v of %v, want %v of %v", again.ID, again.Cluster(), dir.ID, first)
	}
}

func TestSecondOpenIsRefused(t *testing.T) {
	path := t.TempDir()
	open(t, path)
	if _, err := Open(path); !errors.Is(err, ErrInUse) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v, want ErrInUse with the path", err)
	}
}

func TestDirectoryIsMadePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no modes")
	}
	path := t.TempDir()
	if err := os.Chmod(path, 0o755); err != nil {
		t.Fatal(err)
	}
	dir := open(t, path)
	for _, name := range []string{"", identityFile} {
		if info, err := os.Stat(dir.Path(name)); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%q is not private: %v, %v", name, info, err)
		}
	}
}

func TestSharedDirectoryKeepsItsMode(t *testing.T) {
	path := t.TempDir()
	write(t, filepath.Join(path, "someone else's"), "")
	if err := os.Chmod(path, 0o755); err != nil {
		t.Fatal(err)
	}
	open(t, path)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o055 != 0o055 {
		t.Errorf("others were shut out: %v, %v", info.Mode(), err)
	}
}

func TestDamageIsRefusedAndLeftAlone(t *testing.T) {
	for _, test := range []struct{ file, text, want string }{
		{identityFile, `{"format":2,"node":"new kind"}`, "format 2"},
		{identityFile, `{"format":1,"no`, "damaged"},
		{identityFile, `{"format":1}`, "damaged"},
		{identityFile, `{"format":1,"node":5,"cluster":"9"}`, "raft.db is missing"},
		{RaftFile, "votes", "identity.json is missing"},
	} {
		path := t.TempDir()
		write(t, filepath.Join(path, test.file), test.text)
		for range 2 { // a failed Open must not keep the lock
			if _, err := Open(path); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("%s holding %s: got %v, want %q", test.file, test.text, err, test.want)
			}
		}
	}
}
