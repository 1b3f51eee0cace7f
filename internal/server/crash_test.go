package server

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestPanicInAStepCannotBeRecovered(t *testing.T) {
	if dir := os.Getenv("CRASHING_NODE_DIR"); dir != "" {
		n, err := Start(Config{DataDir: dir, Cluster: "127.0.0.1:0"})
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = recover() }() // as net/http does
		n.driver.step(func() { panic("a broken invariant") })
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "CRASHING_NODE_DIR="+t.TempDir())
	if output, err := child.CombinedOutput(); err == nil || !strings.Contains(string(output), "panic: a broken invariant") {
		t.Errorf("the process ended with %v:\n%s", err, output)
	}
}
