package demo

import (
	"context"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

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
	testenv.Eventually(t, "a deadlock across services is broken", func() bool { return len(ended) > 0 || strings.Contains(out.String(), "across two services") })
	interrupt()
	if err := <-ended; err != nil {
		t.Fatal(err)
	}

	text := out.String()
	homes := regexp.MustCompile(`on node (\w+) waits`).FindAllStringSubmatch(text, 2)
	if len(homes) < 2 || homes[0][1] == homes[1][1] || !strings.Contains(text, "No money was lost") {
		t.Errorf("want a deadlock across nodes, and the money counted:\n%s", text)
	}
	if calls := regexp.MustCompile(`review-\d+ on node \w+ waits for POST \S+, which \w+-check serves`).FindAllString(text, -1); len(calls) != 2 {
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
