package clienttest_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/client/clienttest"
	"github.com/lockd/lockd/internal/daemon/findings"
)

func takeInTurn(t *testing.T, c *client.Client, first, second string) {
	t.Helper()
	err := c.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		_, errFirst := s.Lock(ctx, first)
		_, errSecond := s.Lock(ctx, second)
		return errors.Join(errFirst, errSecond)
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestCheckFindsAnInversionEvenOnANodeThatCrashed(t *testing.T) {
	takeInTurn(t, clienttest.New(t, clienttest.Check(), clienttest.Unchecked()), "account/1", "ledger/1")

	cluster, err := clienttest.NewCluster(1, clienttest.Check(), clienttest.Unchecked())
	if err != nil {
		t.Fatal(err)
	}
	takeInTurn(t, cluster.Client, "account/1", "ledger/1")
	takeInTurn(t, cluster.Client, "ledger/2", "account/2")
	cluster.Crash(0)
	if err := cluster.Close(); err == nil || !strings.Contains(err.Error(), "1 inversion") || !strings.Contains(err.Error(), "check_test.go:") {
		t.Fatalf("got %v", err)
	}
}

func TestLockdCheckSeesAcrossTests(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(findings.DirVariable, dir)
	t.Run("pay", func(t *testing.T) { takeInTurn(t, clienttest.New(t), "account/ann", "ledger/ann") })
	t.Run("on purpose", func(t *testing.T) { takeInTurn(t, clienttest.New(t, clienttest.Unchecked()), "ledger/1", "account/1") })
	if found, err := findings.Read(dir); err != nil || !found.Clean() {
		t.Fatalf("got %+v (%v)", found, err)
	}
	t.Run("refund", func(t *testing.T) { takeInTurn(t, clienttest.New(t), "ledger/bob", "account/bob") })
	if found, err := findings.Read(dir); err != nil || len(found.Inversions) != 1 {
		t.Fatalf("got %+v (%v)", found, err)
	}
}
