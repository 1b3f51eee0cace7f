//go:build unix

package proctest_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// A chain of sessions waits for a key that many readers hold. Each reader in
// turn closes the cycle, which makes an incident of half a megabyte.
func TestDeadlockStormLeavesRaftsFilesSmall(t *testing.T) {
	const chain, readers, limit = 500, 160, 80 << 20
	s := story{t, proctest.Start(t, proctest.Options{Size: 3})}
	n := s.settle(s.Nodes...)
	absent := s.Except(n)[0]
	s.must(proctest.Kill(absent))
	key := func(i int) string { return fmt.Sprint(i, strings.Repeat("k", 900)) }

	var links, victims []string
	for i := range chain {
		links = append(links, s.hold(n, key(i)).session)
	}
	for range readers + 1 { // the last one keeps the chain waiting
		reader := s.open(n, "5m")
		s.must(s.call(n, http.MethodPost, "/v1/acquire", body{"session": reader, "key": key(chain), "mode": "shared"}, nil))
		victims = append(victims, reader)
	}
	for i, session := range links {
		go func() {
			request := body{"session": session, "key": key(i + 1), "wait": "5m"}
			for proctest.Code(n.Call(t.Context(), http.MethodPost, "/v1/acquire", request, nil)) == wire.CodeUnavailable {
				time.Sleep(100 * time.Millisecond)
			}
		}()
	}
	for i, victim := range victims[:readers] {
		if _, err := s.acquire(n, victim, key(0), "50s"); proctest.Code(err) != wire.CodeDeadlock {
			t.Fatalf("reader %d got %v", i, err)
		}
		for _, name := range []string{"raft.db", "snapshots"} {
			if size := sizeOnDisk(filepath.Join(n.Dir, name)); size > limit {
				t.Fatalf("after %d deadlocks, %s has %d MiB", i+1, name, size>>20)
			}
		}
	}

	s.must(absent.Start())
	testenv.Eventually(t, "the absent node has the last incident", func() bool {
		return s.try(absent, http.MethodGet, fmt.Sprint("/v1/deadlocks/", readers), nil, nil) == nil
	})
}

// sizeOnDisk skips the files that go away while it counts.
func sizeOnDisk(path string) (bytes int64) {
	_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
