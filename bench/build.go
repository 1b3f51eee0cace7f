package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lockd/lockd/internal/proctest"
)

// blinding is the patch that takes detection out of a build, to measure its
// cost. lockd has no setting for that, since nobody should run it so.
var blinding = []struct{ file, after, insert string }{
	// No round ever begins.
	{"internal/core/detector.go", "func (d *detector) idle(n *Node) bool {", "return false"},
	// No node tells the detector of a wait.
	{"internal/core/cut.go", "func (n *Node) passOnSuspicion() {", "return"},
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
	var flags []string
	if blind {
		overlay, err := writeOverlay(dir)
		if err != nil {
			return "", err
		}
		flags = []string{"-overlay", overlay}
	}
	path, err := proctest.Build(dir, flags...)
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

// writeOverlay writes patched copies of the source into dir, and returns the
// file that makes go build use them.
func writeOverlay(dir string) (string, error) {
	root, err := proctest.Root()
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	for _, patch := range blinding {
		original := filepath.Join(root, patch.file)
		source, err := os.ReadFile(original)
		if err != nil {
			return "", err
		}
		if !bytes.Contains(source, []byte(patch.after)) {
			return "", fmt.Errorf("%s no longer has %q: update the patch in bench/build.go", patch.file, patch.after)
		}
		replace[original] = filepath.Join(dir, filepath.Base(patch.file))
		source = bytes.Replace(source, []byte(patch.after), []byte(patch.after+"\n"+patch.insert), 1)
		if err := os.WriteFile(replace[original], source, 0o600); err != nil {
			return "", err
		}
	}
	path := filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	return path, errors.Join(err, os.WriteFile(path, overlay, 0o600))
}
