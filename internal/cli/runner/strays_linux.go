package runner

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// adoptOrphans keeps the command's orphans among this process's descendants. It
// declines if there are children already, inherited through exec, since those
// are not the command's to answer for.
func adoptOrphans() bool {
	_, err := unix.Wait4(-1, nil, unix.WNOHANG, nil)
	return errors.Is(err, unix.ECHILD) && unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil
}

// strays lists the descendants that have left the command's group, as timeout(1)
// and shells with job control make their children do.
func strays(group, guard int, scope scope) []int {
	type child struct{ pid, group, session int }
	children := make(map[int][]child)
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == guard {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
		c, parent, state := child{pid: pid}, 0, ""
		if _, err := fmt.Sscan(string(afterName), &state, &parent, &c.group, &c.session); err == nil {
			children[parent] = append(children[parent], c)
		}
	}

	var found []int
	session, _ := unix.Getsid(0)
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		c := queue[0]
		if c.group != group && (scope == withDaemons || c.session == session) {
			found = append(found, c.pid)
		}
		queue = append(queue, children[c.pid]...)
		delete(children, c.pid) // the scan is not atomic, so it could show a loop
	}
	return found
}
