package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/cli/workload"
	"github.com/lockd/lockd/internal/testrig/proctest"
)

// contender is one system, set up one way, through one client library.
type contender struct {
	name  string
	about string
	start func(ctx context.Context, s *site, o *options) error
}

func contenders() []contender {
	return append([]contender{
		{"lockd", "3 nodes, three Go clients that know them all, Do", lockdSetup{nodes: 3}.start},
		{"lockd-open", "the same, with sessions that stay open", lockdSetup{nodes: 3, open: true}.start},
		{"lockd-balanced", "3 nodes, three Go clients that know one each, Do", lockdSetup{nodes: 3, balanced: true}.start},
		{"lockd-apart", "3 nodes, a Go client for each worker, Do", lockdSetup{nodes: 3, apart: true}.start},
		{"lockd-far", "the same, with the nodes 5 ms apart", lockdSetup{nodes: 3, apart: true, far: true}.start},
		{"lockd-durable", "3 nodes, Do with durable sessions", lockdSetup{nodes: 3, durable: true}.start},
		{"lockd-durable-open", "3 nodes, durable sessions that stay open", lockdSetup{nodes: 3, durable: true, open: true}.start},
		{"lockd-rest", "3 nodes, net/http", lockdSetup{nodes: 3, rest: true}.start},
		{"lockd-1", "1 node", lockdSetup{nodes: 1}.start},
		{"lockd-5", "5 nodes", lockdSetup{nodes: 5}.start},
		{"lockd-7", "7 nodes", lockdSetup{nodes: 7}.start},
		{"lockd-tls", "3 nodes; https, a token and a cluster secret", lockdSetup{nodes: 3, secure: true}.start},
		{"lockd-watched", "3 nodes, with a dashboard's polling", lockdSetup{nodes: 3, watched: true}.start},
		{"lockd-blind", "3 nodes, built with the detector patched out", lockdSetup{nodes: 3, blind: true}.start},
		{"etcd", "3 nodes, concurrency.Mutex", etcdSetup{}.start},
		{"etcd-far", "the same, 5 ms apart, with a connection for each worker", etcdSetup{far: true}.start},
		{"zookeeper", "3 nodes, go-zookeeper's Lock", startZooKeeper},
		{"redlock", "3 Redis, no persistence, redsync", startRedlock},
		{"go-redis", "1 Redis, no persistence, SET NX", startGoRedis},
		{"rueidis", "1 Redis, no persistence, SET NX, pipelined", startRueidis},
		{"postgres", "1 server, advisory locks, pgx", postgresSetup{deadlockTimeout: "1s"}.start},
		{"postgres-tuned", "the same, with deadlock_timeout=10ms", postgresSetup{deadlockTimeout: "10ms"}.start},
	}, languageContenders()...)
}

// site is a contender's servers, running on loopback in a temporary directory.
type site struct {
	dir     string
	version string
	pids    []int
	system  workload.System
	lockd   *lockdSite // nil for a peer
	addrs   []string   // of the servers
	guest   *guest     // nil unless the client is in another language
	closers []func()
}

func (c contender) open(ctx context.Context, o *options) (*site, error) {
	dir, err := os.MkdirTemp("", "lockd-bench-")
	if err != nil {
		return nil, err
	}
	s := &site{dir: dir}
	s.onClose(func() { _ = os.RemoveAll(dir) })
	if err := c.start(ctx, s, o); err != nil {
		s.close()
		return nil, err
	}
	s.onClose(func() { _ = s.system.Close() })
	return s, nil
}

func (s *site) onClose(f func()) { s.closers = append(s.closers, f) }

func (s *site) close() {
	for _, f := range slices.Backward(s.closers) {
		f()
	}
}

// distance is how long a message takes between two nodes that are far apart.
const distance = 5 * time.Millisecond

// farFrom returns an address that leads to addr, with the distance added each way.
func (s *site) farFrom(addr string) (string, error) {
	far, stop, err := proctest.Relay(addr, distance)
	if err == nil {
		s.onClose(stop)
	}
	return far, err
}

// memory returns the mean resident size of the servers, in bytes.
func (s *site) memory() (float64, error) {
	total := 0.0
	for _, pid := range s.pids {
		out, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
		if err != nil {
			return 0, fmt.Errorf("ps: %w", err)
		}
		kib, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
		if err != nil {
			return 0, err
		}
		total += kib * 1024
	}
	return total / float64(len(s.pids)), nil
}

// disk returns the mean size of a server's files, in bytes.
func (s *site) disk() float64 {
	total := 0.0
	_ = filepath.WalkDir(s.dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil // files come and go as the servers work
		}
		if info, err := entry.Info(); err == nil {
			total += float64(info.Size())
		}
		return nil
	})
	return total / float64(len(s.pids))
}

// pooled is a system whose lockers need no closing but their own.
type pooled func(ctx context.Context, client int) (workload.Locker, error)

func (p pooled) Open(ctx context.Context, client int) (workload.Locker, error) { return p(ctx, client) }
func (p pooled) Close() error                                                  { return nil }
