package main

import (
	"context"
	"crypto/rand"
	"math"
	"os"
	"os/exec"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/rueidis"

	"github.com/lockd/lockd/internal/cli/workload"
)

const (
	redisLease = 30 * time.Second
	// redisRetry is the pause between tries, since Redis has no queue.
	redisRetry = time.Millisecond
	// redisPool gives each client of the largest workload a connection.
	redisPool     = 1024
	releaseScript = `if redis.call("GET", KEYS[1]) == ARGV[1] then return redis.call("DEL", KEYS[1]) end return 0`
)

// startRedis starts n servers, and returns a go-redis client of each.
func startRedis(ctx context.Context, s *site, o *options, n int) ([]*redis.Client, error) {
	program, err := find(o.redis, "redis-server")
	if err != nil {
		return nil, err
	}
	s.version = versionOf(program, "--version")
	ports := freePorts(n)
	logging.Disable()
	var clients []*redis.Client
	for _, port := range ports {
		if err := s.spawn(exec.Command(program, "--bind", "127.0.0.1", "--port", port, "--save", ""), os.Kill); err != nil {
			return nil, err
		}
		c := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, PoolSize: redisPool})
		s.onClose(func() { _ = c.Close() })
		if err := s.await(ctx, func(ctx context.Context) error { return c.Ping(ctx).Err() }); err != nil {
			return nil, err
		}
		clients, s.addrs = append(clients, c), append(s.addrs, c.Options().Addr)
	}
	return clients, nil
}

// redisCommands is SET NX, and a delete that checks the owner, in some library.
type redisCommands struct {
	try     func(ctx context.Context, key, owner string) (bool, error)
	release func(ctx context.Context, key, owner string) error
}

func (c redisCommands) system() workload.System {
	return pooled(func(context.Context, int) (workload.Locker, error) { return redisLocker{c, rand.Text()}, nil })
}

type redisLocker struct {
	redisCommands
	owner string
}

func (l redisLocker) Lock(ctx context.Context, key string) (uint64, error) {
	for {
		if won, err := l.try(ctx, key, l.owner); won || err != nil {
			return 0, err
		}
		time.Sleep(redisRetry)
	}
}

func (l redisLocker) Unlock(ctx context.Context, key string) error {
	return l.release(ctx, key, l.owner)
}
func (l redisLocker) Close(context.Context) error { return nil }

func startGoRedis(ctx context.Context, s *site, o *options) error {
	clients, err := startRedis(ctx, s, o, 1)
	if err != nil {
		return err
	}
	c, script := clients[0], redis.NewScript(releaseScript)
	s.system = redisCommands{
		try: func(ctx context.Context, key, owner string) (bool, error) {
			return c.SetNX(ctx, key, owner, redisLease).Result()
		},
		release: func(ctx context.Context, key, owner string) error {
			return script.Run(ctx, c, []string{key}, owner).Err()
		},
	}.system()
	return nil
}

func startRueidis(ctx context.Context, s *site, o *options) error {
	clients, err := startRedis(ctx, s, o, 1)
	if err != nil {
		return err
	}
	// One connection makes the largest batches; its default of several is slower on few cores.
	c, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{clients[0].Options().Addr}, DisableCache: true, ForceSingleClient: true, PipelineMultiplex: -1,
	})
	if err != nil {
		return err
	}
	s.onClose(c.Close)
	// Its calls are cheapest with a context that cannot end, and none of them waits.
	script, always := rueidis.NewLuaScript(releaseScript), context.Background()
	s.system = redisCommands{
		try: func(ctx context.Context, key, owner string) (bool, error) {
			err := c.Do(always, c.B().Set().Key(key).Value(owner).Nx().Px(redisLease).Build()).Error()
			if rueidis.IsRedisNil(err) {
				return false, ctx.Err()
			}
			return err == nil, err
		},
		release: func(_ context.Context, key, owner string) error {
			return script.Exec(always, c, []string{key}, []string{owner}).Error()
		},
	}.system()
	return nil
}

func startRedlock(ctx context.Context, s *site, o *options) error {
	clients, err := startRedis(ctx, s, o, 3)
	if err != nil {
		return err
	}
	var pools []redsyncredis.Pool
	for _, c := range clients {
		pools = append(pools, goredis.NewPool(c))
	}
	locks := redsync.New(pools...)
	s.system = pooled(func(context.Context, int) (workload.Locker, error) {
		return &redlockLocker{locks, map[string]*redsync.Mutex{}}, nil
	})
	return nil
}

type redlockLocker struct {
	locks *redsync.Redsync
	held  map[string]*redsync.Mutex
}

func (l *redlockLocker) Lock(ctx context.Context, key string) (uint64, error) {
	l.held[key] = l.locks.NewMutex(key, redsync.WithExpiry(redisLease), redsync.WithTries(math.MaxInt), redsync.WithRetryDelay(redisRetry))
	return 0, l.held[key].LockContext(ctx)
}

func (l *redlockLocker) Unlock(ctx context.Context, key string) error {
	defer delete(l.held, key)
	if released, err := l.held[key].UnlockContext(ctx); !released {
		return err
	}
	return nil // by a majority, which is all that it may have held
}

func (l *redlockLocker) Close(context.Context) error { return nil }
