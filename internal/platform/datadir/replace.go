package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// Replace puts a synced draft in the place of a file, durably.
func Replace(path, draft string) error {
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	if runtime.GOOS == "windows" {
		return nil // which cannot sync a directory
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
