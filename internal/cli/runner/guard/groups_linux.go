package guard

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// membersOf lists the processes of a group that have not ended.
func membersOf(group int) (members []member) {
	for _, pid := range allPIDs() {
		if its, _ := syscall.Getpgid(pid); its != group {
			continue
		}
		if m, running := readMember(pid); running {
			members = append(members, m)
		}
	}
	return members
}

func ignores(pid int, s syscall.Signal) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // it is empty for a process that is gone
	_, field, _ := strings.Cut(string(status), "\nSigIgn:")
	var mask uint64
	_, _ = fmt.Sscanf(field, "%x", &mask)
	return mask&(1<<(s-1)) != 0
}

// readsTerminal reports whether a process has a terminal as its standard input.
func readsTerminal(pid int) bool {
	input, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/0", pid))
	return strings.HasPrefix(input, "/dev/pts/") || strings.HasPrefix(input, "/dev/tty")
}
