package proctest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Patch changes lockd's source for one build, so that the product needs no
// switch for a planted bug or for a benchmark.
type Patch struct {
	File string // from the root of the module
	// Old must occur exactly once. If it is empty, New is the whole file.
	Old, New string
}

// BuildPatched is Build over patched copies of the source.
func BuildPatched(dir string, patches ...Patch) (string, error) {
	overlay, err := Overlay(dir, patches...)
	if err != nil {
		return "", err
	}
	return Build(dir, "-overlay", overlay)
}

// Overlay writes patched copies of the source into dir, and returns the file
// for go's -overlay flag.
func Overlay(dir string, patches ...Patch) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	copies := map[string]string{} // by the path of the original
	for i, patch := range patches {
		original := filepath.Join(root, patch.File)
		text, err := patch.apply(cmp.Or(copies[original], original))
		if err != nil {
			return "", err
		}
		copies[original] = filepath.Join(dir, fmt.Sprint("patched", i))
		if err := os.WriteFile(copies[original], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	path := filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]any{"Replace": copies})
	return path, errors.Join(err, os.WriteFile(path, overlay, 0o600))
}

func (p Patch) apply(path string) (string, error) {
	if p.Old == "" {
		return p.New, nil
	}
	source, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), p.Old); n != 1 {
		return "", fmt.Errorf("%s has %q %d times: update the patch to match the source", p.File, p.Old, n)
	}
	return strings.Replace(string(source), p.Old, p.New, 1), nil
}
