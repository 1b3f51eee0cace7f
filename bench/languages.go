package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/lockd/lockd/internal/testrig/nodejs"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// languageRows put lockd's client for each language beside that language's others.
func languageRows() []row {
	var rows []row
	for _, language := range []struct {
		name, about string
		contenders  []string
	}{
		{"node", "Node.js", []string{"node-lockd", "node-etcd", "node-redis"}},
		{"threads", "Python threads", []string{"threads-lockd", "threads-etcd", "threads-redis"}},
		{"asyncio", "Python asyncio", []string{"asyncio-lockd", "threads-etcd", "asyncio-redis"}},
	} {
		rows = append(rows,
			compare(language.name+"-alone", language.about+": one task, fresh keys", "pairs/s", tasks(1), "rate", language.contenders...),
			compare(language.name+"-64", language.about+": 64 tasks, fresh keys", "pairs/s", tasks(64), "rate", language.contenders...))
	}
	return inGroup("languages", rows...)
}

func languageContenders() []contender {
	lockd, etcd := lockdSetup{nodes: 3}.start, etcdSetup{}.start
	python := cmp.Or(os.Getenv("LOCKD_PYTHON"), "python3")
	// conda-forge has no client for etcd 3, and Debian's is for its own Python.
	debianPython := cmp.Or(os.Getenv("ETCD_PYTHON"), "/usr/bin/python3")
	return []contender{
		{"node-lockd", "3 nodes, one client, do", inNode("lockd").beside(lockd)},
		{"node-etcd", "3 nodes, etcd3's Lock", inNode("etcd3").beside(etcd)},
		{"node-redis", "1 Redis, no persistence, redis-semaphore's Mutex on ioredis, pipelined", inNode("redis-semaphore").beside(startGoRedis)},
		{"threads-lockd", "3 nodes, one Client, with lock", inPython(python, "lockd-threads").beside(lockd)},
		{"threads-etcd", "3 nodes, python-etcd3's Lock, which has only threads", inPython(debianPython, "etcd3-threads").beside(etcd)},
		{"threads-redis", "1 Redis, no persistence, redis-py's Lock", inPython(python, "redis-threads").beside(startGoRedis)},
		{"asyncio-lockd", "3 nodes, one AsyncClient, async with lock", inPython(python, "lockd-asyncio").beside(lockd)},
		{"asyncio-redis", "1 Redis, no persistence, redis.asyncio's Lock", inPython(python, "redis-asyncio").beside(startGoRedis)},
	}
}

// guest is a script that measures a client library in another language.
type guest struct {
	program, script, library string
	// prepare, if it is set, builds what the script needs.
	prepare func() error
}

// missingLibrary is the exit code of a script whose library is not installed.
const missingLibrary = 3

func inNode(library string) guest {
	return guest{"node", "node/locks.js", library, func() error { return errorOf(nodejs.Build()) }}
}

func inPython(python, library string) guest {
	return guest{program: python, script: "python/locks.py", library: library}
}

type starter = func(context.Context, *site, *options) error

// beside returns a starter of the servers that start does, for this guest to call.
func (g guest) beside(start starter) starter {
	return func(ctx context.Context, s *site, o *options) error {
		if _, err := testenv.Find(g.program); err != nil {
			return err
		}
		if g.prepare != nil {
			if err := g.prepare(); err != nil {
				return err
			}
		}
		s.guest = &g
		return start(ctx, s, o)
	}
}

// tasks has the site's guest lock and unlock fresh keys in so many tasks at once.
func tasks(n int) trial {
	return trial{name: fmt.Sprint(n, " tasks"), run: func(ctx context.Context, s *site, o *options) (figures, error) {
		g := s.guest
		cmd := exec.CommandContext(ctx, g.program, g.script, g.library, strings.Join(s.addrs, ","),
			strconv.Itoa(n), strconv.FormatInt(o.length.Milliseconds(), 10))
		cmd.Env, cmd.Stderr = append(os.Environ(), "PYTHONPATH=../clients/python/src", "LOCKD_TOKEN="), os.Stderr
		out, err := cmd.Output()
		if failed, ok := errors.AsType[*exec.ExitError](err); ok && failed.ExitCode() == missingLibrary {
			return nil, fmt.Errorf("the library of %s is %w", g.library, testenv.ErrMissing)
		}
		if err != nil {
			return nil, err
		}
		var result struct {
			Rate     float64
			Versions string
		}
		if err := json.Unmarshal(out, &result); err != nil {
			return nil, fmt.Errorf("%s printed %q: %w", g.script, out, err)
		}
		server, _, _ := strings.Cut(s.version, "; ")
		s.version = server + "; " + result.Versions
		return figures{"rate": result.Rate}, nil
	}}
}
