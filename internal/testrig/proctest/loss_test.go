//go:build unix

package proctest_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// holdBriefly is hold with a lease that is not durable.
func (s story) holdBriefly(n *node, key string) hold {
	s.Helper()
	session := s.open(n, "30s")
	fence, err := s.acquire(n, session, key, "30s")
	s.must(err)
	return hold{session, key, fence}
}

// grantsNothing checks that n is ready, says why it grants nothing, and refuses a key.
func (s story) grantsNothing(n *node, why, key string) {
	s.Helper()
	s.awaitWarning(n, why)
	if _, err := s.acquire(n, s.open(n, "30s"), key, "0s"); proctest.Code(err) != wire.CodeBusy {
		s.Fatalf("during the grace period, %q got %v", key, err)
	}
}

func journalOf(n *node) string { return filepath.Join(n.Dir, "journal") }

func TestLostCopiesStopGrantsUntilGraceIsEnded(t *testing.T) {
	s := begin(t, 3)
	h := s.holdBriefly(s.Nodes[0], "key")
	s.must(proctest.Kill(s.Nodes...))
	for _, n := range s.Nodes {
		s.must(os.Remove(journalOf(n)))
	}
	s.must(proctest.Restart(s.Nodes...))
	s.grantsNothing(s.Nodes[1], "end-grace", h.key)
	s.grantsAbove(s.Nodes[1], h)
}

func TestFencesRiseAfterEveryDirectoryIsEmptied(t *testing.T) {
	s := begin(t, 3)
	h := s.holdBriefly(s.Nodes[0], "key")
	s.wipe(s.Nodes...)
	s.must(proctest.Restart(s.Nodes...))
	if next := s.holdBriefly(s.Nodes[0], h.key); next.fence <= h.fence {
		t.Errorf("fence %d came after %d", next.fence, h.fence)
	}
}

func TestOffLoopbackANewOrRestoredNodeWaitsOutALease(t *testing.T) {
	t.Parallel()
	secret := filepath.Join(t.TempDir(), "secret")
	testenv.Check(t, os.WriteFile(secret, []byte(strings.Repeat("0123456789", 5)), 0o600))
	s := story{t, proctest.Start(t, proctest.Options{Size: 1, Args: []string{"--cluster-secret-file", secret}, Place: func(_ int, n *node) {
		n.Advertise, n.Cluster = n.Cluster, strings.Replace(n.Cluster, "127.0.0.1", "0.0.0.0", 1)
	}})}
	n := s.Nodes[0]
	s.grantsNothing(n, "this cluster is new", "key")
	s.operate(n, "cluster", "end-grace")

	// An ordinary crash costs no grace period.
	first := s.holdBriefly(n, "first")
	s.must(proctest.Kill(n))
	s.must(proctest.Restart(n))
	s.survived(n, first)

	backup := s.backUp(n)
	h := s.holdBriefly(n, "key")
	s.must(proctest.Kill(n))
	s.restore(n, backup)
	s.must(proctest.Restart(n))
	s.grantsNothing(n, "restored from a backup", h.key)
	s.grantsAbove(n, h)
}

func TestAShortCopyNeverBeatsAWholeOne(t *testing.T) {
	for name, shorten := range map[string]func(s story, n *node, backup string){
		"an older directory": func(s story, n *node, backup string) { s.restore(n, backup) },
		"a lost tail": func(s story, n *node, backup string) {
			old, err := os.Stat(filepath.Join(backup, "journal"))
			s.must(err)
			s.must(os.Truncate(journalOf(n), old.Size()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, 3)
			home := s.Nodes[0]
			backup := s.backUp(home)
			h := s.holdBriefly(home, "key")
			s.must(proctest.Kill(s.Nodes...))
			shorten(s, home, backup)
			// Whichever of the others backs it up, it may be the last to return.
			defer s.covet(home, h)()
			s.must(proctest.Restart(home, s.Nodes[1]))
			time.Sleep(time.Second)
			s.must(proctest.Restart(s.Nodes[2]))
			s.settle(s.Nodes...)
			if fence, err := s.acquire(s.Nodes[1], h.session, h.key, "0s"); fence != h.fence || err != nil {
				t.Errorf("the holder with fence %d now gets %d, %v", h.fence, fence, err)
			}
		})
	}
}

func TestLongLeasesOutliveALossOfPower(t *testing.T) {
	t.Parallel()
	volume := proctest.NewVolume(t, 256<<20)
	s := story{t, proctest.Start(t, proctest.Options{Size: 3, Place: func(_ int, n *node) { volume.Hold(n) }})}
	n := s.Nodes[0]
	long := hold{session: s.open(n, "24h"), key: "long"}
	_, err := s.acquire(n, long.session, "released", "30s")
	s.must(err)
	long.fence, err = s.acquire(n, long.session, long.key, "30s")
	s.must(err)
	s.must(s.call(n, http.MethodPost, "/v1/release", body{"session": long.session, "key": "released"}, nil))
	short := s.holdBriefly(n, "short")

	s.must(proctest.Kill(s.Nodes...))
	volume.CutPower()
	s.must(proctest.Restart(s.Nodes...))
	s.awaitLog(n, "was not synced")
	s.grantsNothing(n, "sessions were lost", short.key)
	var session wire.Session
	s.must(s.call(n, http.MethodPost, "/v1/sessions/"+long.session+"/renew", nil, &session))
	if session.LockCount != 1 {
		t.Errorf("the long lease has %+v", session.Locks)
	}

	// The count goes on through a restart, and has nothing to do with the long lease.
	left := wire.DefaultTTL - wire.Duration(3*time.Second)
	testenv.Eventually(t, "some of the grace has passed", func() bool { return s.cluster(n).Grace < left })
	s.must(proctest.Kill(s.Nodes...))
	s.must(proctest.Restart(s.Nodes...))
	s.settle(s.Nodes...)
	if grace := s.cluster(n).Grace; grace == 0 || grace > left+wire.Duration(2*time.Second) {
		t.Errorf("%v of the grace is left, after %v", grace, left)
	}
	s.grantsAbove(n, short)
	s.survived(n, long)
}

func TestALeakOfKeysIsRefusedAndOutlivesAFailover(t *testing.T) {
	s := begin(t, 3, "--max-memory", "256MiB")
	kept, leaker := s.hold(s.Nodes[1], "kept"), s.open(s.Nodes[0], "1m")
	leak := func(n *node, session string, batch int) error {
		locks := make([]body, 500)
		for i := range locks {
			locks[i] = body{"key": fmt.Sprintf("%01000d", batch*len(locks)+i)}
		}
		return s.call(n, http.MethodPost, "/v1/acquire", body{"session": session, "locks": locks}, nil)
	}
	batch := 0
	for ; leak(s.Nodes[0], leaker, batch) == nil; batch++ {
		if batch > 100 {
			t.Fatal("50 MB of keys were granted")
		}
	}
	// The limit is the whole cluster's, so another home has room for little.
	other := s.holdBriefly(s.Nodes[2], "small")
	var err error
	for more := 1; more < 10 && err == nil; more++ {
		err = leak(s.Nodes[2], other.session, batch+more)
	}
	if proctest.Code(err) != wire.CodeLimit || !strings.Contains(err.Error(), "--max-memory") {
		t.Fatalf("another home answers %v", err)
	}
	s.must(proctest.Kill(s.Nodes[0]))
	s.must(s.call(s.Nodes[1], http.MethodPost, "/v1/sessions/"+leaker+"/renew", nil, nil))
	s.must(proctest.Restart(s.Nodes[0]))
	s.settle(s.Nodes...)
	_ = s.call(s.Nodes[0], http.MethodDelete, "/v1/sessions/"+leaker, nil, nil) // a repeat finds it gone
	testenv.Eventually(t, "there is room again", func() bool { return s.try(s.Nodes[0], http.MethodPost, "/v1/acquire", body{"key": "new"}, nil) == nil })
	s.survived(s.Nodes[0], kept)
}
