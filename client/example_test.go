package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/lockd/lockd/client"
)

// c stands for the program's one client, which the first example shows how to make.
var c *client.Client

// Two transfers lock the same accounts in opposite orders. If they deadlock, Do
// runs the victim again.
func Example() {
	c, err := client.New(client.Config{Addrs: []string{"http://127.0.0.1:7400"}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	var transfers sync.WaitGroup
	transfer := func(from, to string) {
		defer transfers.Done()
		err := c.Do(context.Background(), func(ctx context.Context, s *client.Session) error {
			if _, err := s.Lock(ctx, from); err != nil {
				return err
			}
			if _, err := s.Lock(ctx, to); err != nil {
				return err
			}
			fmt.Println("moved money from", from, "to", to)
			return nil
		}, client.WithName("transfer"))
		if err != nil {
			log.Fatal(err)
		}
	}
	transfers.Add(2)
	go transfer("account/1", "account/2")
	go transfer("account/2", "account/1")
	transfers.Wait()
}

func ExampleClient_NewSession() {
	ctx := context.Background()
	s, err := c.NewSession(ctx, client.WithName("billing"), client.WithTTL(10*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close(ctx)

	fence, err := s.Lock(ctx, "invoices")
	if err != nil {
		log.Fatal(err)
	}
	// Work under s.Context(), and pass the fence along with each write.
	fmt.Println("holding the invoices with fence", fence)
}

func ExampleSession_TryLock() {
	err := c.Do(context.Background(), func(ctx context.Context, s *client.Session) error {
		_, err := s.TryLock(ctx, "nightly-report")
		if errors.Is(err, client.ErrBusy) {
			fmt.Println("another machine is on it")
			return nil
		}
		if err == nil {
			fmt.Println("writing the report")
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleSession_Permit() {
	err := c.Do(context.Background(), func(ctx context.Context, s *client.Session) error {
		if _, err := s.Permit(ctx, "gpus", 8, 3); err != nil {
			return err
		}
		fmt.Println("training on 3 of 8")
		if err := s.KeepPermits(ctx, "gpus", 1); err != nil {
			return err
		}
		fmt.Println("evaluating on 1")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleClient_Campaign() {
	ctx := context.Background()
	term, err := c.Campaign(ctx, "scheduler", "worker-1:8080")
	if err != nil {
		log.Fatal(err)
	}
	// Lead until term.Context() ends. Meanwhile, anyone can see who leads:
	leader, err := c.Leader(ctx, "scheduler")
	fmt.Println(leader.Name, err)

	if err := term.Resign(ctx); err != nil {
		log.Fatal(err)
	}
}
