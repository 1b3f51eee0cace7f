//go:build unix

package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// CheckOwner fails if the node at path is another user's. Files that this
// process wrote there would be closed to that user.
func CheckOwner(path string) error {
	info, err := os.Stat(filepath.Join(path, identityFile))
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to user %d: run this as that user, such as with sudo -u '#%[2]d'", path, stat.Uid)
	}
	return nil
}
