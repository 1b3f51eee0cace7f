package client

import (
	"context"
	"testing"
	"time"
)

// promptTransaction tells a pool of a checkout with three statements.
func promptTransaction(ctx context.Context, p *Pool, conn *Connection) {
	p.EndTaking(p.BeginTaking(ctx), conn)
	for range 3 {
		conn.BeginStatement(ctx)
		conn.Block()
		conn.Unblock()
		_ = conn.EndStatement(nil)
	}
	conn.Release()
}

func poolOfOne(c *Client) (*Pool, *Connection) {
	usage := func() PoolUsage { return PoolUsage{InUse: 1, Size: 1} }
	return NewPool(c, PoolAdapter{Usage: usage}), NewConnection(Database{Name: "1"})
}

func TestAPromptTransactionLeavesNothingBehind(t *testing.T) {
	c := offline(t)
	p, conn := poolOfOne(c)
	Serve(context.Background(), c, "", func(ctx context.Context) {
		promptTransaction(ctx, p, conn)
		done := make(chan struct{})
		go func() {
			defer close(done)
			promptTransaction(ctx, p, conn)
		}()
		<-done
		if w := workIn(ctx); w.connections.Load() != 0 || len(w.started.attached.members) != 0 {
			t.Errorf("the work has %d connections and %d goroutines", w.connections.Load(), len(w.started.attached.members))
		}
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.out) != 0 || len(p.takings) != 0 || c.strays.count.Load() != 0 {
		t.Errorf("%d checkouts, %d waits and %d strays are left", len(p.out), len(p.takings), c.strays.count.Load())
	}
}

func TestAConnectionThatHasLeftDoesNotFillItsPool(t *testing.T) {
	c := offline(t)
	p, hijacked := poolOfOne(c)
	p.timer, p.armed = time.NewTimer(time.Hour), true // so that only the test looks
	Serve(context.Background(), c, "", func(ctx context.Context) {
		p.Give(ctx, hijacked)
		p.review(p.adapter.Usage())
		p.Give(context.Background(), NewConnection(Database{Name: "2"}))
		waiting := p.BeginTaking(ctx)
		defer p.EndTaking(waiting, nil)
		for look := range 3 {
			p.review(p.adapter.Usage())
			if waiting.(*taking).withdraw != nil {
				t.Fatalf("look %d declared a wait for a pool whose holder can finish", look)
			}
		}
	})
}

// BenchmarkPromptTransaction is all that a request's transaction costs in the client, with
// a stack as deep as that of a driver's call.
func BenchmarkPromptTransaction(b *testing.B) {
	c := offline(b)
	p, conn := poolOfOne(c)
	transact := func(ctx context.Context) { deep(16, func() { promptTransaction(ctx, p, conn) }) }
	b.Run("own goroutine", func(b *testing.B) {
		b.ReportAllocs()
		for range b.N {
			Serve(context.Background(), c, "", transact)
		}
	})
	b.Run("another goroutine", func(b *testing.B) {
		b.ReportAllocs()
		Serve(context.Background(), c, "", func(ctx context.Context) {
			done := make(chan struct{})
			go func() {
				defer close(done)
				for range b.N {
					transact(ctx)
				}
			}()
			<-done
		})
	})
}
