//go:build unix

package proctest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// answers are a cluster's listings.
type answers struct {
	Sessions  wire.SessionPage
	Deadlocks wire.IncidentPage
}

// Each archive has the directories of a cluster that lockd at commit 3ccbd33 ran
// and stopped cleanly, and what it last answered. Its sessions have 24 h leases.
// They hold keys in every mode, and one is the victim of a deadlock.
func TestReleasedDataOpensWhole(t *testing.T) {
	archives, err := filepath.Glob("testdata/released/*.tar.gz")
	if err != nil || len(archives) == 0 {
		t.Fatal("no archives", err)
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			s := begin(t, 0)
			want := s.unpack(archive)
			s.must(proctest.Restart(s.Nodes...))
			s.settle(s.Nodes...)
			for _, n := range s.Nodes {
				s.wantAnswers(n, want)
			}

			n, rival := s.Nodes[0], s.open(s.Nodes[0], "30s")
			highest := map[string]wire.Fence{}
			for _, session := range want.Sessions.Sessions {
				for _, h := range session.Locks {
					highest[h.Key] = max(highest[h.Key], h.Fence)
					if _, err := s.acquire(n, rival, h.Key, "0s"); proctest.Code(err) != wire.CodeBusy {
						t.Errorf("a rival for %q got %v, want busy", h.Key, err)
					}
				}
			}
			for _, session := range want.Sessions.Sessions {
				s.must(s.call(n, http.MethodDelete, "/v1/sessions/"+session.ID, nil, nil))
			}
			for key, old := range highest {
				if fence, err := s.acquire(n, rival, key, "30s"); fence <= old || err != nil {
					t.Errorf("after fence %d on %q came %d, %v", old, key, fence, err)
				}
			}
		})
	}
}

// unpack adds an archive's nodes. They have no --join, and find each other by
// their saved addresses, which it changes to those of this test.
func (s story) unpack(archive string) (saved answers) {
	s.must(exec.Command(testenv.Program(s, "tar"), "--no-same-owner", "-xzf", archive, "-C", s.Dir).Run())
	dirs, err := filepath.Glob(filepath.Join(s.Dir, "n?"))
	s.must(err)
	var moves []string
	for i := range dirs {
		n := s.Add()
		n.Args, moves = nil, append(moves, fmt.Sprint("127.0.0.1:", 17401+10*i), n.Cluster)
	}
	files, err := filepath.Glob(filepath.Join(s.Dir, "n?", "peers.json"))
	s.must(err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		testenv.Check(s, err, os.WriteFile(file, []byte(strings.NewReplacer(moves...).Replace(string(data))), 0o600))
	}
	data, err := os.ReadFile(filepath.Join(s.Dir, "answers.json"))
	testenv.Check(s, err, json.Unmarshal(data, &saved))
	return saved
}

func (s story) wantAnswers(n *node, want answers) {
	s.Helper()
	var got answers
	s.must(s.call(n, http.MethodGet, "/v1/sessions", nil, &got.Sessions))
	testenv.Eventually(s, n.Name+" has the incidents", func() bool {
		s.must(s.call(n, http.MethodGet, "/v1/deadlocks?limit=3", nil, &got.Deadlocks))
		return reflect.DeepEqual(got.Deadlocks.Deadlocks, want.Deadlocks.Deadlocks)
	})
	lasting := func(page wire.SessionPage) []wire.Session {
		sessions := slices.Clone(page.Sessions)
		for i := range sessions {
			sessions[i].Node, sessions[i].ValidForMS, sessions[i].Durable = "", 0, false
		}
		return sessions
	}
	if len(want.Sessions.Sessions) == 0 || !reflect.DeepEqual(lasting(got.Sessions), lasting(want.Sessions)) {
		s.Errorf("%s has the sessions\n%+v\nwant\n%+v", n.Name, got.Sessions, want.Sessions)
	}
}

func TestNodeOfTheReleasedProtocolIsRefusedWithTheUpgradeStep(t *testing.T) {
	s, n := unstarted(t)
	// This is all that such a node says before it hangs up.
	stop := s.meanwhile(func(context.Context) {
		conn, err := net.DialTimeout("tcp", n.Cluster, time.Second)
		if err != nil {
			return
		}
		defer conn.Close()
		preamble := make([]byte, 8)
		_, _ = conn.Write([]byte("lockd\x00\x01\x00"))
		if _, err := io.ReadFull(conn, preamble); err == nil && !bytes.Equal(preamble, []byte("lockd\x00\x02\x00")) {
			t.Errorf("it could not tell the version from %q", preamble)
		}
	})
	s.must(n.Start())
	const step = "stop every node, upgrade them all, and start them again"
	s.awaitLog(n, step)
	s.awaitUnready(n, step)
	s.awaitLog(n, "founds no cluster")
	if cluster := s.identity(n).Cluster.ID; cluster != 0 {
		t.Errorf("it founded cluster %v", cluster)
	}
	stop()
	s.settle(n)
}
