package main

import (
	"os"

	"github.com/lockd/lockd/internal/testrig/proctest"
)

// blinding is the patch that takes detection out of a build, to measure its
// cost. lockd has no setting for that, since nobody should run it so.
var blinding = []proctest.Patch{
	// No round ever begins.
	cutShort("internal/core/detector.go", "func (d *detector) idle(n *Node) bool {", "return false"),
	// No node tells the detector of a wait.
	cutShort("internal/core/cut.go", "func (n *Node) passOnSuspicion() {", "return"),
}

// cutShort makes statement the first of a function.
func cutShort(file, function, statement string) proctest.Patch {
	return proctest.Patch{File: file, Old: function, New: function + "\n" + statement}
}

// builds are the lockd programs built from this source, each when first needed.
type builds struct {
	paths map[bool]string // by whether it is blind
	dirs  []string
}

func (b *builds) binary(blind bool) (string, error) {
	if path := b.paths[blind]; path != "" {
		return path, nil
	}
	dir, err := os.MkdirTemp("", "lockd-build-")
	if err != nil {
		return "", err
	}
	b.dirs = append(b.dirs, dir)
	var patches []proctest.Patch
	if blind {
		patches = blinding
	}
	path, err := proctest.BuildPatched(dir, patches...)
	if b.paths == nil {
		b.paths = map[bool]string{}
	}
	b.paths[blind] = path
	return path, err
}

func (b *builds) remove() {
	for _, dir := range b.dirs {
		_ = os.RemoveAll(dir)
	}
}
