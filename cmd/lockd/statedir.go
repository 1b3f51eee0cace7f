package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/adrg/xdg"

	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/server"
)

// listenFirst outlasts a call that was lost while this node's machine was down,
// and the handshake of the next one.
const listenFirst = 2 * time.Second

// placeNode gives a node its places in the user's state directory: its data
// directory, unless it has one, and its marker.
func placeNode(node *server.Config) error {
	// A node with a name or an address of its own may be the first of several. A
	// bare `lockd serve` seldom is, and should start at once.
	if node.Name != "" || node.Advertise != "" || node.Cluster != server.DefaultCluster {
		node.ListenFirst = listenFirst
	}
	root, err := stateDir()
	if err == nil {
		node.MarkerDir = filepath.Join(root, "members")
	}
	if node.DataDir != "" {
		return nil
	}
	if err != nil {
		return usagef("%w: give --data-dir, such as ./lockd-data", err)
	}
	workDir, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("look for ./lockd-data: %w; give --data-dir", err)
	}
	_, port, _ := net.SplitHostPort(node.Cluster) // checked with the other settings
	node.DataDir, err = datadir.Default(root, port, workDir)
	if err != nil {
		return err
	}
	if others := datadir.Defaults(root); len(others) > 0 && !datadir.HasNode(node.DataDir) {
		node.Logger.Warn("starting an empty node for this cluster port; to go on with a node of another port, give its --data-dir", "others", others)
	}
	return nil
}

// stateDir returns lockd's part of the user's state directory.
func stateDir() (string, error) {
	if _, err := os.UserHomeDir(); err != nil && !filepath.IsAbs(os.Getenv("XDG_STATE_HOME")) {
		return "", errors.New("there is no home directory to keep this node's data in")
	}
	return filepath.Join(xdg.StateHome, "lockd"), nil
}
