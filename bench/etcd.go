package main

import (
	"context"
	"errors"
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

// etcdSetup is three nodes. Workers share a client of each, unless those are far apart.
type etcdSetup struct{ far bool }

func (e etcdSetup) start(ctx context.Context, s *site, o *options) error {
	program, err := find(o.etcd, "etcd")
	if err != nil {
		return err
	}
	s.version = versionOf(program, "--version")
	ports := freePorts(6)
	url := func(i int) string { return "http://127.0.0.1:" + ports[i] }
	members, advertised := make([]string, 3), make([]string, 3)
	for i := range members {
		addr := "127.0.0.1:" + ports[3+i]
		if e.far {
			addr, err = s.farFrom(addr)
		}
		if err != nil {
			return err
		}
		advertised[i], members[i] = "http://"+addr, fmt.Sprintf("n%d=http://%s", i, addr)
	}
	connect := func(node int) (*etcd.Client, error) {
		return etcd.New(etcd.Config{Endpoints: []string{url(node % len(members))}, Logger: zap.NewNop()})
	}
	clients := make([]*etcd.Client, len(members))
	for i := range members {
		err := s.spawn(exec.Command(program, "--name", fmt.Sprint("n", i), "--initial-cluster", strings.Join(members, ","),
			"--listen-client-urls", url(i), "--advertise-client-urls", url(i),
			"--listen-peer-urls", url(3+i), "--initial-advertise-peer-urls", advertised[i],
			"--logger", "zap", "--log-level", "error"), os.Kill)
		if err != nil {
			return err
		}
	}
	for i := range clients {
		if clients[i], err = connect(i); err != nil {
			return err
		}
		s.addrs = append(s.addrs, url(i))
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
		c, disconnect := clients[n%len(clients)], func() error { return nil }
		if e.far {
			own, err := connect(n)
			if err != nil {
				return nil, err
			}
			c, disconnect = own, own.Close
		}
		session, err := concurrency.NewSession(c)
		return &etcdLocker{session, map[string]*concurrency.Mutex{}, disconnect}, err
	})
	return nil
}

type etcdLocker struct {
	session    *concurrency.Session
	held       map[string]*concurrency.Mutex
	disconnect func() error
}

func (l *etcdLocker) Lock(ctx context.Context, key string) (uint64, error) {
	l.held[key] = concurrency.NewMutex(l.session, key)
	return 0, l.held[key].Lock(ctx)
}

func (l *etcdLocker) Unlock(ctx context.Context, key string) error {
	defer delete(l.held, key)
	return l.held[key].Unlock(ctx)
}

func (l *etcdLocker) Close(context.Context) error {
	return errors.Join(l.session.Close(), l.disconnect())
}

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
