package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockd/lockd/client"
)

// sessionName marks the workloads' sessions in listings and incidents.
const sessionName = "bench"

// Config says how to reach a lockd cluster, and what sessions to open there.
type Config struct {
	client.Config
	Durable bool
	// Do has each pair of a lock and an unlock made by a Do. Otherwise a thread of work
	// keeps one session open.
	Do bool
	// OneAddress tells each client of only one node, as a load balancer would.
	OneAddress bool
}

// newClient returns a client that starts from the nth address.
func (c Config) newClient(n int) (*client.Client, error) {
	all, err := client.New(c.Config)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	addrs := all.Addrs()
	n %= len(addrs)
	c.Addrs = slices.Concat(addrs[n:], addrs[:n])
	if c.OneAddress {
		c.Addrs = c.Addrs[:1]
	}
	return client.New(c.Config)
}

// open starts a thread of work on a client.
func (c Config) open(ctx context.Context, on *client.Client, closeClient bool) (Locker, error) {
	l := lockdSession{client: on, options: c.sessionOptions(), closeClient: closeClient}
	var err error
	l.Session, err = on.NewSession(ctx, l.options...)
	if c.Do {
		return lockdDo{l}, err
	}
	return l, err
}

func (c Config) sessionOptions() []client.Option {
	options := []client.Option{client.WithName(sessionName)}
	if c.Durable {
		options = append(options, client.WithDurable())
	}
	return options
}

// lockd has one Go client for each node, as if each had its own program.
type lockd struct {
	Config
	clients []*client.Client
}

// Lockd is a lockd cluster through the Go client, with the work spread over
// all the addresses.
func Lockd(cfg Config) (System, error) {
	all, err := client.New(cfg.Config)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	system := lockd{Config: cfg}
	for i := range all.Addrs() {
		next, err := cfg.newClient(i)
		if err != nil {
			return nil, err
		}
		system.clients = append(system.clients, next)
	}
	return system, nil
}

func (l lockd) Open(ctx context.Context, n int) (Locker, error) {
	return l.open(ctx, l.clients[n%len(l.clients)], false)
}

// clientPerThread gives each thread of work a Go client, and so connections, of its own.
type clientPerThread struct{ Config }

// LockdPerThread is a lockd cluster as many programs of one thread each would use it.
func LockdPerThread(cfg Config) System { return clientPerThread{cfg} }

func (a clientPerThread) Open(ctx context.Context, n int) (Locker, error) {
	c, err := a.newClient(n)
	if err != nil {
		return nil, err
	}
	locker, err := a.open(ctx, c, true)
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return locker, nil
}

func (clientPerThread) Close() error { return nil }

func (l lockd) Close() (err error) {
	for _, c := range l.clients {
		err = errors.Join(err, c.Close())
	}
	return err
}

type lockdSession struct {
	client  *client.Client
	options []client.Option
	*client.Session
	closeClient bool // with the session
}

func (l lockdSession) Close(ctx context.Context) error {
	if l.closeClient {
		return l.client.Close()
	}
	return l.Session.Close(ctx)
}

// lockdDo takes one key as the README does.
type lockdDo struct{ lockdSession }

func (l lockdDo) With(ctx context.Context, key string, held func(fence uint64) error) error {
	return l.client.Do(ctx, func(ctx context.Context, s *client.Session) error {
		fence, err := s.Lock(ctx, key)
		if err != nil {
			return err
		}
		return held(uint64(fence))
	}, l.options...)
}

func (l lockdSession) Lock(ctx context.Context, key string) (uint64, error) {
	fence, err := l.Session.Lock(ctx, key)
	if errors.Is(err, client.ErrDeadlock) {
		err = fmt.Errorf("%w: %w", ErrVictim, err)
	}
	return uint64(fence), err
}

func (l lockdSession) Unlock(ctx context.Context, key string) error {
	return l.Session.Unlock(ctx, key)
}

func (l lockdSession) RLock(ctx context.Context, key string) error {
	_, err := l.Session.RLock(ctx, key)
	return err
}

func (l lockdSession) RUnlock(ctx context.Context, key string) error { return l.Unlock(ctx, key) }

func (l lockdSession) WithPermit(ctx context.Context, key string, limit int, held func() error) error {
	return l.client.Do(ctx, func(ctx context.Context, s *client.Session) error {
		if _, err := s.Permit(ctx, key, limit, 1); err != nil {
			return err
		}
		return held()
	}, l.options...)
}

func (l lockdSession) LockAll(ctx context.Context, keys []string) error {
	_, err := l.Session.LockAll(ctx, keys...)
	return err
}

func (l lockdSession) UnlockAll(ctx context.Context, keys []string) error {
	return l.Session.Unlock(ctx, keys...)
}

func (l lockdSession) Do(ctx context.Context, work func(context.Context, Locker) error) error {
	return l.client.Do(ctx, func(ctx context.Context, s *client.Session) error {
		return work(ctx, lockdSession{client: l.client, options: l.options, Session: s})
	}, l.options...)
}
