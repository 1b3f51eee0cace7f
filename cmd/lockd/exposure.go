package main

import (
	"errors"
	"fmt"

	"github.com/lockd/lockd/internal/daemon"
)

// refuseExposure fails if a port would be open to other machines with nothing
// to guard it. It names every such port at once, each with its cure.
func refuseExposure(cfg daemon.Config) error {
	var errs []error
	if len(cfg.Node.Secrets) == 0 && !daemon.OnLoopback(cfg.Node.Cluster) {
		errs = append(errs, fmt.Errorf(`refusing to start: --cluster %s is not loopback, and there is no cluster secret. Make one:

    lockd keygen cluster > cluster.secret

Then give that same file to every node, with --cluster-secret-file cluster.secret`, cfg.Node.Cluster))
	}
	if len(cfg.Tokens) == 0 && !daemon.OnLoopback(cfg.HTTP) {
		errs = append(errs, fmt.Errorf(`refusing to start: --http %s is not loopback, and there are no API tokens. Make one:

    lockd keygen token admin --role operator >> tokens.txt

Then give that same file to every node, with --tokens-file tokens.txt`, cfg.HTTP))
	}
	return errors.Join(errs...)
}
