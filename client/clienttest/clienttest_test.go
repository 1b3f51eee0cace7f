package clienttest_test

import (
	"errors"
	"testing"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/client/clienttest"
)

func TestALockOutlivesACrash(t *testing.T) {
	cluster := clienttest.Start(t, 3)
	try := func() error {
		s, err := cluster.Client.NewSession(t.Context())
		if err == nil {
			_, err = s.TryLock(t.Context(), "k")
		}
		return err
	}
	if err := try(); err != nil {
		t.Fatal(err)
	}
	cluster.Crash(0)
	if err := try(); !errors.Is(err, client.ErrBusy) {
		t.Fatalf("a second session got %v", err)
	}
}
