package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// localName is a data directory in the working directory. No node makes one
// unasked, but one that is there is never passed over.
const localName = "lockd-data"

// pointerSuffix ends the name of a file that has the path of a default node's
// directory, when that is not in the usual place.
const pointerSuffix = ".path"

// Default returns the data directory of a node that was given none. It is under
// root and named for the node's cluster port, so that it is the same wherever
// the node is started.
//
// If workDir has a lockd-data, and the port has no node yet, that becomes the
// port's directory for good. If it is unclear which node is meant, Default fails.
func Default(root, port, workDir string) (string, error) {
	usual := filepath.Join(root, port)
	pointer := usual + pointerSuffix
	chosen, err := readPointer(pointer)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		chosen = usual
	case err != nil:
		return "", err
	case !HasNode(chosen):
		return "", fmt.Errorf("the data of the node on port %s was in %s, and is gone: give its new place with --data-dir, or delete %s to start an empty node", port, chosen, pointer)
	}

	local := filepath.Join(workDir, localName)
	if !HasNode(local) || sameDir(local, chosen) {
		return chosen, nil
	}
	if HasNode(chosen) {
		return "", fmt.Errorf("both %s and %s have a node's data: choose one with --data-dir, or move the first away", local, chosen)
	}
	for _, other := range Defaults(root) {
		if sameDir(local, other) {
			return "", fmt.Errorf("%s has the data of a node on another cluster port: give --data-dir %[1]s to move that node, or --data-dir %s for a new one", local, usual)
		}
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return "", err
	}
	return local, writeFile(pointer, []byte(local+"\n"))
}

// Defaults lists the directories of the default nodes under root.
func Defaults(root string) []string {
	entries, _ := os.ReadDir(root) // a root that cannot be read has none to tell of
	var dirs []string
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		if strings.HasSuffix(dir, pointerSuffix) {
			dir, _ = readPointer(dir)
		}
		if dir != "" && HasNode(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func readPointer(path string) (string, error) {
	data, err := os.ReadFile(path)
	return strings.TrimSuffix(string(data), "\n"), err
}

func sameDir(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
