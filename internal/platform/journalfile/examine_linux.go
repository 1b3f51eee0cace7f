package journalfile

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
)

// examine knows a file by its inode and time of birth, since an inode's number is
// soon used again. The kernel keeps its cache until the machine restarts, or the
// disk is detached; it gives a disk a new sequence number each time it is attached.
func examine(file *os.File) (found journal.Found, err error) {
	var stat unix.Statx_t
	if err := unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_BTIME|unix.STATX_CTIME, &stat); err != nil {
		return found, os.NewSyscallError("statx", err)
	}
	found.File = fmt.Sprint(stat.Ino, stat.Btime.Sec, stat.Btime.Nsec)
	found.Changed = wire.At(time.Unix(stat.Ctime.Sec, int64(stat.Ctime.Nsec)))
	found.BootID = text("/proc/sys/kernel/random/boot_id")
	if found.BootID != "" {
		device := fmt.Sprintf("/sys/dev/block/%d:%d", stat.Dev_major, stat.Dev_minor)
		found.Cache = found.BootID + text(device+"/diskseq") + text(device+"/../diskseq") // a disk's, or a partition's disk's
	}
	return found, nil
}

// text returns what a file of the kernel's says, or "" if there is none.
func text(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}
