package server

import (
	"errors"
	"fmt"

	"github.com/lockd/lockd/election"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/journalfile"
)

// Recover makes the stopped node at path the only voter of its cluster, with the
// history that it has.
func Recover(path string) error {
	if !datadir.HasNode(path) {
		return fmt.Errorf("%s is not the data directory of a node", path)
	}
	if err := datadir.CheckOwner(path); err != nil {
		return err
	}
	dir, err := datadir.Open(path)
	if err != nil {
		return err
	}
	// The cluster may have gone on without this node, and granted its keys again.
	err = journalfile.Distrust(path)
	if err == nil {
		err = election.Recover(dir, newMachine())
	}
	return errors.Join(err, dir.Close())
}
