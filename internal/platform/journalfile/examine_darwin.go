package journalfile

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
)

// examine knows a file by its inode, whose number APFS does not use again.
func examine(file *os.File) (found journal.Found, err error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return found, os.NewSyscallError("fstat", err)
	}
	found.File, found.Changed = fmt.Sprint(stat.Ino), wire.At(time.Unix(stat.Ctim.Unix()))
	found.BootID, err = unix.Sysctl("kern.bootsessionuuid")
	found.Cache = found.BootID
	return found, err
}
