package plant

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func sourceWith(t *testing.T, body string) (root string) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"go.mod":  "module example\n\ngo 1.23\n",
		"main.go": "package main\n\nfunc main() {\n" + body + "\n}\n",
	} {
		if err := os.WriteFile(filepath.Join(root, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

const everyKind = `
	n := 1
	for range 2 { //plant:skip loop
		n++ //plant:skip nested
	}
	if n > 0 || n < 0 { //plant:false condition
		print("a")
	}
	switch {
	case n > 9 && n < 99: //plant:true case
		print("b")
	}
	point := struct{ x int }{
		x: n + 1, //plant:negate field
	}
	last := n * 2 //plant:zero value
	print(point.x, last)`

// build compiles root with an overlay, and returns a function that runs the program.
func build(t *testing.T, root, overlay string, err error) func(bug string) string {
	if err != nil {
		t.Fatal(err)
	}
	binary := filepath.Join(t.TempDir(), "example.exe")
	compile := exec.Command("go", "build", "-buildvcs=false", "-overlay", overlay, "-o", binary)
	compile.Dir, compile.Env = root, append(os.Environ(), "GOWORK=off")
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return func(bug string) string {
		run := exec.Command(binary)
		run.Env = append(os.Environ(), Variable+"="+bug)
		out, err := run.CombinedOutput()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
}

func TestEachMistakeIsOnOnlyWhileTheVariableNamesIt(t *testing.T) {
	root := sourceWith(t, everyKind)
	overlay, err := Switched(t.TempDir(), root)
	run := build(t, root, overlay, err)
	for bug, want := range map[string]string{
		"": "a46", "loop": "a22", "nested": "a22", "condition": "46", "case": "ab46", "field": "a-46", "value": "a40",
	} {
		if got := run(bug); got != want {
			t.Errorf("with %q on, it printed %q, want %q", bug, got, want)
		}
	}
}

func TestFixedMistakesAreAlwaysOn(t *testing.T) {
	root := sourceWith(t, everyKind)
	overlay, err := Fixed(t.TempDir(), root, "case", "value")
	if got := build(t, root, overlay, err)("condition"); got != "ab40" {
		t.Errorf("it printed %q", got)
	}
	if _, err := Fixed(t.TempDir(), root, "missing"); err == nil {
		t.Error("a mistake that has no anchor was planted")
	}
}

func TestAnAnchorThatCannotBeUsedIsAnError(t *testing.T) {
	for body, want := range map[string]string{
		"print() //plant:flip a":                           "main.go:4: write an anchor as",
		"print() //plant:skip":                             "main.go:4: write an anchor as",
		"//plant:skip a\nprint()":                          "main.go:4: nothing begins",
		"n := 1 //plant:skip a":                            "main.go:4: nothing begins",
		"print() //plant:true a":                           "main.go:4: nothing begins",
		"a, b := true, true //plant:false a":               "main.go:4: nothing begins",
		"print() //plant:skip a\nprintln() //plant:skip a": "main.go:5: the anchor a is also at",
	} {
		if _, err := Find(sourceWith(t, body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", body, err, want)
		}
	}
}
