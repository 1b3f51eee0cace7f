package guard

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// zombie is SZOMB of sys/proc.h.
const zombie = 5

// membersOf lists the processes of a group that have not ended.
func membersOf(group int) (members []member) {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.pgrp", group) // an empty group has none
	for _, p := range all {
		if p.Proc.P_stat != zombie {
			members = append(members, member{pid: int(p.Proc.P_pid), parent: int(p.Eproc.Ppid), group: group})
		}
	}
	return members
}

func ignores(pid int, s syscall.Signal) bool {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && p.Proc.P_sigignore&(1<<(s-1)) != 0
}
