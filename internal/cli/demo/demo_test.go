package demo

import (
	"context"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// crossesNodes reports whether the demo has told of a cycle on several nodes. Not every
// cycle is one, since two of its clients may use the same node.
func crossesNodes(text string) bool {
	steps := regexp.MustCompile(`on node (\w+) waits.*\n.* on node (\w+) waits`).FindAllStringSubmatch(text, -1)
	return slices.ContainsFunc(steps, func(homes []string) bool { return homes[1] != homes[2] })
}

func TestDemoBreaksDeadlocksAcrossNodesAndCleansUp(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var out testenv.Log
	ended := make(chan error, 1)
	go func() { ended <- Run(ctx, Config{HTTP: taken.Addr().String(), Out: &out}) }()
	testenv.Eventually(t, "deadlocks across nodes and across services are broken", func() bool {
		return len(ended) > 0 || crossesNodes(out.String()) && strings.Contains(out.String(), "across two services")
	})
	interrupt()
	if err := <-ended; err != nil {
		t.Fatal(err)
	}

	text := out.String()
	if !crossesNodes(text) || !strings.Contains(text, "No money was lost") {
		t.Errorf("want a deadlock across nodes, and the money counted:\n%s", text)
	}
	story := regexp.MustCompile(`(?s)across two services.*?Broken`).FindString(text)
	if calls := regexp.MustCompile(`review-\d+ on node \w+ waits for POST \S+, which \w+-check serves`).FindAllString(story, -1); len(calls) != 2 {
		t.Errorf("want a cycle through two calls:\n%s", text)
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left %v behind", left)
	}
}

func TestCountNoticesLostMoney(t *testing.T) {
	b := newBank()
	b.shops[0].add(-1)
	if _, err := b.count(); err == nil {
		t.Fatal("a missing dollar went unnoticed")
	}
}
