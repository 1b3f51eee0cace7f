//go:build unix

package guard

import (
	"slices"
	"syscall"
)

// Ending asks a command and its descendants to end, and asks each of them once.
// Many tools take a second signal as an order to give up their clean stop.
type Ending struct {
	tree tree
	// heard is the last such signal that the command's group had, or 0.
	heard syscall.Signal
	// reached has the pids that a signal did reach. They may have begun to ignore it since.
	reached map[int]bool
	// termed has the targets, as kill names them, that have had a TERM.
	termed map[int]bool
}

// Ending returns a new Ending for the command, which has started.
func (g *Guard) Ending() *Ending {
	return &Ending{tree: g.tree, reached: map[int]bool{}, termed: map[int]bool{}}
}

// Send passes a signal to the command's group, and to the orphans that AskOrphans has asked.
func (e *Ending) Send(s syscall.Signal) {
	e.Heard(s)
	_ = syscall.Kill(-e.tree.group, s)
	var sent []int
	for _, target := range e.orphans() {
		if e.termed[target] && !slices.Contains(sent, target) {
			sent = append(sent, target)
			_ = syscall.Kill(target, s)
		}
	}
}

// Heard notes a signal that the command's group has had, or is about to.
func (e *Ending) Heard(s syscall.Signal) {
	e.heard = s
	if s == syscall.SIGTERM {
		e.termed[-e.tree.group] = true
	}
	for _, m := range membersOf(e.tree.group) {
		// A shell's background jobs ignore INT and lose the terminal. A process that has
		// kept the terminal ignores INT so as to finish what it is doing.
		if !ignores(m.pid, s) || s == syscall.SIGINT && readsTerminal(m.pid) {
			e.reached[m.pid] = true
		}
	}
}

// UnderWay reports whether a process that a signal reached is still running.
func (e *Ending) UnderWay() bool {
	return e.heard != 0 && slices.ContainsFunc(membersOf(e.tree.group), func(m member) bool {
		return e.reached[m.pid] || !ignores(m.pid, e.heard)
	})
}

// AskOrphans sends TERM to the command's group, and to the groups of the orphans. A
// group whose parent lives is left to that parent, so repeat it while any are running.
func (e *Ending) AskOrphans() {
	for _, target := range append(e.orphans(), -e.tree.group) {
		if e.term(target) {
			_ = syscall.Kill(target, syscall.SIGCONT) // it may be stopped
		}
	}
}

// AskAll sends TERM to every group, but for those that an inner run will pass it to.
func (e *Ending) AskAll() {
	outside := slices.Collect(e.tree.outsideGroup())
	for _, m := range outside {
		if _, guarded := tagOf(m.parent); guarded && m.parent != e.tree.guard {
			e.termed[e.tree.target(m)] = true
		}
	}
	e.term(-e.tree.group)
	for _, m := range outside {
		e.term(e.tree.target(m))
	}
}

// orphans returns the targets of the guard's children outside the command's group.
func (e *Ending) orphans() (targets []int) {
	for m := range e.tree.outsideGroup() {
		if m.parent == e.tree.guard {
			targets = append(targets, e.tree.target(m))
		}
	}
	return targets
}

// term sends a target its one TERM, and reports whether that was now.
func (e *Ending) term(target int) bool {
	if e.termed[target] {
		return false
	}
	e.termed[target] = true
	_ = syscall.Kill(target, syscall.SIGTERM)
	return true
}
