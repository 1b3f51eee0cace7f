// Package plant builds lockd with deliberate mistakes in it, to show that tests
// catch them. It changes copies of the source for go's -overlay flag, so the
// product has no switch for any of them.
//
// The place of a mistake is marked in the source by an anchor: a comment at the
// end of the line on which a statement, a case or a field of a literal begins.
//
//	p.yieldToken(k)                 //plant:skip NAME    the statement is not run
//	if call.Seq < s.seq {           //plant:false NAME   the condition is false
//	ahead := r.ticket.Before(last)  //plant:true NAME    the value is true
//	Time: -clock.tick(),            //plant:zero NAME    the value is its type's zero
//	StartedAt: s.StartedAt,         //plant:negate NAME  the number changes sign
//
// The value that true, false, zero and negate change is the condition of an if, a
// for or a case, or the one value of an assignment, a return or a field. To change
// part of a condition, give that part a name. Skip takes any statement that
// declares nothing, and skips an if or a for whole.
//
// An anchor names no identifier and no file, so it survives renames and moves.
package plant

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Variable is the environment variable that names the one mistake that is switched
// on in a program built with Switched.
const Variable = "LOCKD_PLANTED_BUG"

// Switched writes the source under root into dir with every mistake planted, each
// on only while Variable names it. It returns the file for go's -overlay flag.
func Switched(dir, root string) (string, error) {
	anchors, err := Find(root)
	if err != nil {
		return "", err
	}
	return writeOverlay(dir, anchors, func(name string) string { return fmt.Sprintf("(plantedBug == %q)", name) })
}

// Fixed is like Switched, but plants only the named mistakes, and they are always on.
func Fixed(dir, root string, names ...string) (string, error) {
	anchors, err := Find(root)
	if err != nil {
		return "", err
	}
	var chosen []Anchor
	for _, name := range names {
		i := slices.IndexFunc(anchors, func(a Anchor) bool { return a.Name == name })
		if i < 0 {
			return "", fmt.Errorf("the source has no anchor named %s", name)
		}
		chosen = append(chosen, anchors[i])
	}
	return writeOverlay(dir, chosen, func(string) string { return "true" })
}

// support is a file that is added to each package that has a mistake.
const support = `package %s

import plantedOS "os"

var plantedBug = plantedOS.Getenv(%q)

func plantedZero[T any](on bool, value T) (zero T) {
	if on {
		return zero
	}
	return value
}

func plantedNegate[T ~int | ~int32 | ~int64](on bool, value T) T {
	if on {
		return -value
	}
	return value
}
`

// writeOverlay plants anchors. isOn gives the Go expression that switches one on.
func writeOverlay(dir string, anchors []Anchor, isOn func(name string) string) (string, error) {
	insertions, texts := map[string][]insertion{}, map[string][]byte{} // by the path of the original
	for _, a := range anchors {
		form := forms[a.Kind]
		insertions[a.File] = append(insertions[a.File], insertion{a.start, fmt.Sprintf(form.before, isOn(a.Name))}, insertion{a.end, form.after})
		texts[filepath.Join(filepath.Dir(a.File), "planted.go")] = fmt.Appendf(nil, support, a.packageName, Variable)
	}
	for file, all := range insertions {
		source, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		texts[file] = insertAll(source, all)
	}
	copies := map[string]string{}
	for file, text := range texts {
		copies[file] = filepath.Join(dir, fmt.Sprint("planted", len(copies)))
		if err := os.WriteFile(copies[file], text, 0o600); err != nil {
			return "", err
		}
	}
	path := filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]any{"Replace": copies})
	return path, errors.Join(err, os.WriteFile(path, overlay, 0o600))
}

// forms are the texts that each kind of anchor puts around its target. None has a
// line break, so line numbers stay true.
var forms = map[string]struct{ before, after string }{
	"skip":   {"if !%s { ", " }"},
	"true":   {"(%s || (", "))"},
	"false":  {"(!%s && (", "))"},
	"zero":   {"plantedZero(%s, ", ")"},
	"negate": {"plantedNegate(%s, ", ")"},
}

type insertion struct {
	offset int
	text   string
}

func insertAll(source []byte, all []insertion) []byte {
	slices.SortFunc(all, func(a, b insertion) int { return cmp.Compare(b.offset, a.offset) })
	for _, in := range all {
		source = slices.Insert(source, in.offset, []byte(in.text)...)
	}
	return source
}
