package main

import (
	"os"

	"github.com/lockd/lockd/internal/testrig/proctest"
)

// blinding names the anchors that take detection out of a build, to measure its
// cost. lockd has no setting for that, since nobody should run it so.
var blinding = []string{"no-round-begins", "no-trigger-is-sent"}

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
	var planted []string
	if blind {
		planted = blinding
	}
	path, err := proctest.BuildPlanted(dir, planted...)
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
