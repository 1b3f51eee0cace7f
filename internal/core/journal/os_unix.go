//go:build !windows

package journal

import (
	"errors"
	"os"
	"path/filepath"
)

// replace renames next to path, and returns the file to append to from now on.
func replace(current, next *os.File, path string) (*os.File, error) {
	if err := os.Rename(next.Name(), path); err != nil {
		return current, err
	}
	if current != nil {
		go current.Close() // frees its blocks, which takes milliseconds
	}
	return next, nil
}

func syncDirectoryOf(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
