//go:build unix

package proctest

import "syscall"

// Freeze pauses the nodes with SIGSTOP, and waits until every thread has stopped.
// None may be frozen already.
func Freeze(nodes ...*Node) error {
	err := signal(syscall.SIGSTOP, nodes)
	for _, n := range nodes {
		if err == nil {
			_, err = syscall.Wait4(n.PID(), nil, syscall.WUNTRACED, nil)
		}
	}
	return err
}

// Thaw lets frozen nodes go on.
func Thaw(nodes ...*Node) error { return signal(syscall.SIGCONT, nodes) }
