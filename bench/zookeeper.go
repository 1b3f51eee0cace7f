package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockd/lockd/internal/cli/workload"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

const debianZooKeeper = "/usr/share/java/zookeeper.jar"

func startZooKeeper(ctx context.Context, s *site, o *options) error {
	java, err := find("", "java")
	if err != nil {
		return err
	}
	if _, err := os.Stat(debianZooKeeper); err != nil && o.zookeeper == "" {
		return fmt.Errorf("%s is %w", debianZooKeeper, testenv.ErrMissing)
	}
	classPath := cmp.Or(o.zookeeper, debianZooKeeper)
	s.version = versionOf(java, "-cp", classPath, "org.apache.zookeeper.version.VersionInfoMain")
	ports := freePorts(9)
	shared := "tickTime=2000\ninitLimit=10\nsyncLimit=5\nmaxClientCnxns=0\nadmin.enableServer=false\nclientPortAddress=127.0.0.1\n"
	for i := range 3 {
		shared += fmt.Sprintf("server.%d=127.0.0.1:%s:%s\n", i+1, ports[3+i], ports[6+i])
	}
	for i := range 3 {
		dir := filepath.Join(s.dir, fmt.Sprint(i+1))
		config := fmt.Sprintf("%sdataDir=%s\nclientPort=%s\n", shared, filepath.ToSlash(dir), ports[i])
		err := cmp.Or(os.Mkdir(dir, 0o700),
			os.WriteFile(filepath.Join(dir, "myid"), fmt.Append(nil, i+1), 0o600),
			os.WriteFile(dir+".cfg", []byte(config), 0o600))
		if err != nil {
			return err
		}
		cmd := exec.Command(java, "-Xmx1g", "-XX:-UsePerfData", "-cp", classPath, "org.apache.zookeeper.server.quorum.QuorumPeerMain", dir+".cfg")
		if err := s.spawn(cmd, os.Kill); err != nil {
			return err
		}
	}
	s.system = pooled(func(ctx context.Context, n int) (workload.Locker, error) { return dialZooKeeper(ctx, ports[n%3]) })
	for i := range 3 {
		err := s.await(ctx, func(ctx context.Context) error {
			locker, err := s.system.Open(ctx, i)
			if err != nil {
				return err
			}
			return locker.Close(ctx)
		})
		if err != nil {
			return err
		}
	}
	// Java compiles its hot paths only once they have run for a while.
	for _, name := range []string{"own", "handoff", "own"} {
		if _, err := load(name, 1).run(ctx, s, o); err != nil {
			return err
		}
	}
	return nil
}

func dialZooKeeper(ctx context.Context, port string) (workload.Locker, error) {
	conn, events, err := zk.Connect([]string{"127.0.0.1:" + port}, 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return nil, err
	}
	for conn.State() != zk.StateHasSession {
		select {
		case <-events:
		case <-ctx.Done():
			conn.Close()
			return nil, ctx.Err()
		}
	}
	return &zooKeeperLocker{conn, map[string]*zk.Lock{}}, nil
}

type zooKeeperLocker struct {
	conn *zk.Conn
	held map[string]*zk.Lock
}

func (l *zooKeeperLocker) Lock(ctx context.Context, key string) (uint64, error) {
	defer context.AfterFunc(ctx, l.conn.Close)() // the library knows no other way to end a wait
	// One level, or the recipe would create each parent first.
	l.held[key] = zk.NewLock(l.conn, "/"+url.PathEscape(key), zk.WorldACL(zk.PermAll))
	return 0, l.held[key].Lock()
}

func (l *zooKeeperLocker) Unlock(_ context.Context, key string) error {
	defer delete(l.held, key)
	return l.held[key].Unlock()
}

func (l *zooKeeperLocker) Close(context.Context) error {
	l.conn.Close()
	return nil
}
