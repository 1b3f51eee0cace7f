package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/cli/workload"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// lockdSetup is a cluster of real processes, with default settings but for these.
type lockdSetup struct {
	nodes    int
	rest     bool
	apart    bool
	open     bool // sessions stay open
	balanced bool // each client has one address
	far      bool
	durable  bool
	secure   bool
	watched  bool
	blind    bool
}

// lockdSite is what trials can do with lockd beyond locking.
type lockdSite struct {
	lockdSetup
	cluster *proctest.Cluster
	client  *client.Client
	began   time.Time
	// unwatch stops the dashboard's polling, and returns its failure if it had one.
	unwatch func() error
}

func (l lockdSetup) start(ctx context.Context, s *site, o *options) (err error) {
	launch := proctest.Options{Dir: s.dir, Size: l.nodes, Binary: o.lockd}
	if launch.Binary == "" || l.blind {
		if launch.Binary, err = o.builds.binary(l.blind); err != nil {
			return err
		}
	}
	s.version = lockdVersion(launch.Binary)
	if l.secure {
		if err := secure(&launch); err != nil {
			return err
		}
	}
	var unplaced error
	if l.far {
		launch.Place = func(_ int, n *proctest.Node) {
			var err error
			n.Advertise, err = s.farFrom(n.Cluster)
			unplaced = errors.Join(unplaced, err)
		}
	}
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	cluster, err := proctest.Launch(starting, launch)
	s.onClose(func() { _ = cluster.Close() }) // check has told of any crash
	if err := errors.Join(unplaced, err); err != nil {
		return fmt.Errorf("%w\n%s", err, cluster.Nodes[0].Log())
	}
	for _, n := range cluster.Nodes {
		s.pids, s.addrs = append(s.pids, n.PID()), append(s.addrs, n.URL())
	}

	cfg := workload.Config{Config: client.Config{Addrs: cluster.URLs(), Token: launch.Token, TLS: launch.TLS}, Durable: l.durable, Do: !l.open, OneAddress: l.balanced}
	s.lockd = &lockdSite{lockdSetup: l, cluster: cluster, began: time.Now(), unwatch: func() error { return nil }}
	if s.lockd.client, err = client.New(cfg.Config); err != nil {
		return err
	}
	s.onClose(func() { _ = s.lockd.client.Close() })
	if l.watched {
		s.lockd.watch(ctx)
		s.onClose(func() { _ = s.lockd.unwatch() })
	}
	switch {
	case l.rest:
		s.system, err = workload.REST(cfg)
	case l.apart:
		s.system = workload.LockdPerThread(cfg)
	default:
		s.system, err = workload.Lockd(cfg)
	}
	return err
}

func lockdVersion(binary string) string {
	out, _ := exec.Command(binary, "--version").Output() // a failure shows as no version
	return strings.TrimSpace(strings.TrimPrefix(string(out), "lockd version"))
}

// secure adds what a production cluster has: https, a token, and a cluster secret.
func secure(launch *proctest.Options) (err error) {
	secret, err := exec.Command(launch.Binary, "keygen", "cluster").Output()
	if err != nil {
		return fmt.Errorf("lockd keygen: %w", err)
	}
	cert, key := launch.Dir+"/tls.crt", launch.Dir+"/tls.key"
	launch.Token = rand.Text() + rand.Text()
	launch.Args = []string{"--tls-cert", cert, "--tls-key", key,
		"--tokens", "bench:client:" + launch.Token, "--cluster-secret", strings.TrimSpace(string(secret))}
	launch.TLS, err = selfSign(cert, key)
	return err
}

// watch asks for what an open dashboard does, as often.
func (l *lockdSite) watch(ctx context.Context) {
	stop, ended := make(chan struct{}), make(chan error, 1)
	l.unwatch = sync.OnceValue(func() error {
		close(stop)
		return <-ended
	})
	go func() {
		var err error
		for node, tick := l.cluster.Nodes[0], time.Tick(time.Second); err == nil; {
			err = errors.Join(node.Call(ctx, "GET", "/v1/overview", nil, nil), node.Call(ctx, "GET", "/v1/stats", nil, nil))
			select {
			case <-tick:
			case <-stop:
				ended <- err
				return
			}
		}
		ended <- err
	}()
}

func (l *lockdSite) killLast() error { return proctest.Kill(l.cluster.Nodes[len(l.cluster.Nodes)-1]) }

// check makes sure, after the trials, that what was measured is what was meant.
func (l *lockdSite) check(ctx context.Context) error {
	errs := []error{l.unwatch()}
	for _, n := range l.cluster.Nodes {
		errs = append(errs, n.Crashed())
	}
	nodes, err := l.client.Stats(ctx)
	for _, node := range nodes {
		// The alerts look at what is stuck every 10 s. The detector looks twice a second, or more.
		if l.blind && float64(node.Snapshots) > 2+time.Since(l.began).Seconds()/10 {
			errs = append(errs, fmt.Errorf("%s took snapshots, so the patch no longer turns the detector off", node.Node))
		}
	}
	return errors.Join(append(errs, err)...)
}

// selfSign writes a certificate and its key, and returns a configuration that trusts it.
func selfSign(certPath, keyPath string) (*tls.Config, error) {
	c, err := testenv.NewCertificate()
	return c.Trust(), errors.Join(err, os.WriteFile(certPath, c.Cert, 0o600), os.WriteFile(keyPath, c.Key, 0o600))
}
