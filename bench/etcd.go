package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/lockd/lockd/internal/cli/workload"
)

// etcdMaxTxn is etcd's default limit on the operations of a transaction.
const etcdMaxTxn = 128

func startEtcd(ctx context.Context, s *site, o *options) error {
	program, err := find(o.etcd, "etcd")
	if err != nil {
		return err
	}
	s.version = versionOf(program, "--version")
	ports := freePorts(6)
	url := func(i int) string { return "http://127.0.0.1:" + ports[i] }
	members := make([]string, 3)
	for i := range members {
		members[i] = fmt.Sprintf("n%d=%s", i, url(3+i))
	}
	clients := make([]*etcd.Client, len(members))
	for i := range members {
		err := s.spawn(exec.Command(program, "--name", fmt.Sprint("n", i), "--initial-cluster", strings.Join(members, ","),
			"--listen-client-urls", url(i), "--advertise-client-urls", url(i),
			"--listen-peer-urls", url(3+i), "--initial-advertise-peer-urls", url(3+i),
			"--logger", "zap", "--log-level", "error"), os.Kill)
		if err != nil {
			return err
		}
	}
	for i := range clients {
		if clients[i], err = etcd.New(etcd.Config{Endpoints: []string{url(i)}, Logger: zap.NewNop()}); err != nil {
			return err
		}
		s.onClose(func() { _ = clients[i].Close() })
		err := s.await(ctx, func(ctx context.Context) error {
			_, err := clients[i].Get(ctx, "ready")
			return err
		})
		if err != nil {
			return err
		}
	}
	s.system = pooled(func(_ context.Context, n int) (workload.Locker, error) {
		session, err := concurrency.NewSession(clients[n%len(clients)])
		return &etcdLocker{session, map[string]*concurrency.Mutex{}}, err
	})
	return nil
}

type etcdLocker struct {
	session *concurrency.Session
	held    map[string]*concurrency.Mutex
}

func (l *etcdLocker) Lock(ctx context.Context, key string) (uint64, error) {
	l.held[key] = concurrency.NewMutex(l.session, key)
	return 0, l.held[key].Lock(ctx)
}

func (l *etcdLocker) Unlock(ctx context.Context, key string) error {
	defer delete(l.held, key)
	return l.held[key].Unlock(ctx)
}

func (l *etcdLocker) Close(context.Context) error { return l.session.Close() }

// LockAll stores what a Mutex would for each free key, in as few transactions
// as etcd allows. It neither waits nor is atomic, so it flatters etcd.
func (l *etcdLocker) LockAll(ctx context.Context, keys []string) error {
	return l.inBatches(ctx, keys, func(key string) etcd.Op { return etcd.OpPut(key, "", etcd.WithLease(l.session.Lease())) })
}

func (l *etcdLocker) UnlockAll(ctx context.Context, keys []string) error {
	return l.inBatches(ctx, keys, func(key string) etcd.Op { return etcd.OpDelete(key) })
}

func (l *etcdLocker) inBatches(ctx context.Context, keys []string, op func(key string) etcd.Op) error {
	for batch := range slices.Chunk(keys, etcdMaxTxn) {
		ops := make([]etcd.Op, len(batch))
		for i, key := range batch {
			ops[i] = op(fmt.Sprintf("%s/%x", key, l.session.Lease()))
		}
		if _, err := l.session.Client().Txn(ctx).Then(ops...).Commit(); err != nil {
			return err
		}
	}
	return nil
}
