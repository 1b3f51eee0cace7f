package journal

import "os"

// bootID is the same for as long as the kernel keeps its page cache, or "" if
// that cannot be known.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}
