//go:build unix

package guard

import (
	"iter"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// tree is the command and its descendants.
type tree struct {
	root     int // the process that they all descend from, which is not one of them
	guard    int // nor is this one
	group    int // the command's process group, or 0 before it has started
	runGroup int // has other members, so it is never signalled as a whole
}

// member is a process of a tree.
type member struct{ pid, parent, group int }

// outsideGroup yields the members that have left the command's group, as the
// children of timeout, setsid and shells with job control do.
func (t tree) outsideGroup() iter.Seq[member] {
	return func(yield func(member) bool) {
		for m := range descendants(t.root) {
			if m.pid != t.guard && m.group != t.group && !yield(m) {
				return
			}
		}
	}
}

// owns reports whether a member's whole group is in the tree.
func (t tree) owns(group int) bool { return group > 1 && group != t.runGroup }

// groups lists the process groups of the tree, the command's first.
func (t tree) groups() []int {
	groups := []int{t.group}
	for m := range t.outsideGroup() {
		if t.owns(m.group) && !slices.Contains(groups, m.group) {
			groups = append(groups, m.group)
		}
	}
	return groups
}

func (t tree) groupExists() bool { return t.owns(t.group) && syscall.Kill(-t.group, 0) == nil }

// target is what kill takes to signal a member: its whole group, where that is ours.
func (t tree) target(m member) int {
	if t.owns(m.group) {
		return -m.group
	}
	return m.pid
}

// kill signals whole groups, since that also reaches a child that one of their
// members is forking at that moment.
func (t tree) kill() {
	t.killGroup(t.group)
	for m := range t.outsideGroup() {
		t.killGroup(m.group)
		_ = syscall.Kill(m.pid, syscall.SIGKILL)
	}
}

func (t tree) killGroup(group int) {
	if t.owns(group) {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
}

// Orphaned reports whether no shell could resume this process's group if it stopped.
// Such a shell would be a member's parent, in the same session and another group.
func Orphaned() bool {
	group := syscall.Getpgrp()
	session, _ := unix.Getsid(0)
	members := membersOf(group)
	return session == group || len(members) > 0 && !slices.ContainsFunc(members, func(m member) bool {
		itsGroup, _ := syscall.Getpgid(m.parent)
		itsSession, _ := unix.Getsid(m.parent)
		return itsGroup != group && itsSession == session
	})
}
