package guard

import (
	"bytes"
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// uptimeClock goes on while the machine sleeps, as a lease does.
const uptimeClock = unix.CLOCK_BOOTTIME

// executable names this very program, even if an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes this process the parent of its descendants' orphans.
func adoptOrphans() bool { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil }

// descendants yields each process below root as soon as it is found. It begins
// with the highest pids, so as to catch one that keeps forking and exiting.
func descendants(root int) iter.Seq[member] {
	return func(yield func(member) bool) {
		below := map[int]bool{root: true, 0: false}
		members := map[int]member{}
		var isBelow func(pid int) bool
		isBelow = func(pid int) bool {
			if _, seen := below[pid]; !seen {
				below[pid] = false // the scan is not atomic, so it could show a loop
				members[pid], _ = readMember(pid)
				below[pid] = isBelow(members[pid].parent)
			}
			return below[pid]
		}
		for _, pid := range slices.Backward(allPIDs()) {
			if pid != root && isBelow(pid) && !yield(members[pid]) {
				return
			}
		}
	}
}

// Enclosing returns the tags of the guards among this process's ancestors, nearest first.
func Enclosing() (tags []string) {
	var seen []int // the walk is not atomic, so it could show a loop
	for pid := os.Getppid(); pid > 0 && !slices.Contains(seen, pid); {
		seen = append(seen, pid)
		if tag, isGuard := tagOf(pid); isGuard {
			tags = append(tags, tag)
		}
		m, _ := readMember(pid)
		pid = m.parent
	}
	return tags
}

// tagOf returns the tag of a process that is a guard.
func tagOf(pid int) (tag string, isGuard bool) {
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline") // It is empty for a process that is gone.
	args := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	return args[len(args)-1], len(args) == guardArgs && args[0] == processName
}

// allPIDs lists the processes, in rising order.
func allPIDs() (pids []int) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(0)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// readMember gives a process that is gone no parent and no group.
func readMember(pid int) (m member, running bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	var state string
	_, err := fmt.Sscan(string(afterName), &state, &m.parent, &m.group)
	m.pid = pid
	return m, err == nil && state != "Z"
}

// setKillSwitch has the kernel kill a process group when this process dies.
//
// One end of a pipe can be set to signal a group when the other end closes. We
// hold both ends and set both, so it does not matter which our death closes first.
func setKillSwitch(group int) (remove func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	set := func(option, value int) {
		for _, end := range ends {
			_, _ = unix.FcntlInt(uintptr(end), option, value) // fails only if the group is gone
		}
	}
	set(unix.F_SETOWN, -group)
	set(unix.F_SETSIG, int(unix.SIGKILL))
	set(unix.F_SETFL, unix.O_ASYNC)
	return func() {
		set(unix.F_SETFL, 0)
		_, _ = unix.Close(ends[0]), unix.Close(ends[1])
	}, nil
}
