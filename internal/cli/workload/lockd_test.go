package workload

import (
	"errors"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon/daemontest"
)

func TestEveryWorkloadRunsOnLockdAndLeavesNothing(t *testing.T) {
	cfg := client.Config{Addrs: daemontest.URLs(daemontest.Start(t, 3))}
	c, err := client.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for way, connect := range map[string]func(Config) (System, error){"stream": Lockd, "rest": REST} {
		system, err := connect(Config{Config: cfg})
		if err != nil {
			t.Fatal(err)
		}
		defer system.Close()
		for _, w := range All() {
			w = w.Scaled(0.002)
			w.Clients = min(w.Clients, 16)
			result, err := w.Run(t.Context(), system, 30*time.Millisecond, nil)
			if way == "rest" && errors.Is(err, ErrUnsupported) {
				continue
			}
			if err != nil || result.Steps == 0 || result.Median <= 0 {
				t.Errorf("%s by %s: %+v, %v", w.Name, way, result, err)
			}
		}
	}
	page, err := c.Sessions(t.Context(), wire.SessionQuery{})
	if err != nil || len(page.Sessions) > 0 {
		t.Errorf("left %+v, %v", page.Sessions, err)
	}
}
