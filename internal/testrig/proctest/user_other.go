//go:build !unix

package proctest

import "os/exec"

// DropRoot has nothing to do where there is no root.
func DropRoot(string, ...*exec.Cmd) error { return nil }
