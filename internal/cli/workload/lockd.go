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
	clients []*client.Client
	options []client.Option
}

// Lockd is a lockd cluster through the Go client, with the work spread over
// all the addresses.
func Lockd(cfg Config) (System, error) {
	first, err := client.New(cfg.Config)
	if err != nil {
		return nil, err
	}
	system, addrs := lockd{[]*client.Client{first}, cfg.sessionOptions()}, first.Addrs()
	for i := 1; i < len(addrs); i++ {
		cfg.Addrs = slices.Concat(addrs[i:], addrs[:i])
		next, err := client.New(cfg.Config)
		if err != nil {
			return nil, err
		}
		system.clients = append(system.clients, next)
	}
	return system, nil
}

func (l lockd) Open(ctx context.Context, n int) (Locker, error) {
	c := l.clients[n%len(l.clients)]
	s, err := c.NewSession(ctx, l.options...)
	return lockdSession{c, l.options, s}, err
}

// clientPerThread gives each thread of work a Go client, and so a connection, of its own.
type clientPerThread Config

// LockdPerThread is a lockd cluster as many programs of one thread each would use it.
func LockdPerThread(cfg Config) System { return clientPerThread(cfg) }

func (a clientPerThread) Open(ctx context.Context, n int) (Locker, error) {
	a.Addrs = []string{a.Addrs[n%len(a.Addrs)]}
	c, err := client.New(a.Config)
	if err != nil {
		return nil, err
	}
	options := Config(a).sessionOptions()
	s, err := c.NewSession(ctx, options...)
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return sessionWithClient{lockdSession{c, options, s}}, nil
}

func (clientPerThread) Close() error { return nil }

type sessionWithClient struct{ lockdSession }

func (s sessionWithClient) Close(context.Context) error { return s.client.Close() }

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

func (l lockdSession) LockAll(ctx context.Context, keys []string) error {
	_, err := l.Session.LockAll(ctx, keys...)
	return err
}

func (l lockdSession) UnlockAll(ctx context.Context, keys []string) error {
	return l.Session.Unlock(ctx, keys...)
}

func (l lockdSession) Do(ctx context.Context, work func(context.Context, Locker) error) error {
	return l.client.Do(ctx, func(ctx context.Context, s *client.Session) error {
		return work(ctx, lockdSession{l.client, l.options, s})
	}, l.options...)
}
