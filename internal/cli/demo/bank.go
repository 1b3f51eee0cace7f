package demo

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/client"
)

const (
	customers      = 6
	shops          = 3
	openingBalance = 1000
	// writeTime lies between reading a balance and writing it, so that two
	// workers on one account would lose an update.
	writeTime = 15 * time.Millisecond
)

type account struct {
	key     string
	balance atomic.Int64 // atomic only because Go cannot see lockd's locks
}

func (a *account) add(amount int64) {
	balance := a.balance.Load()
	time.Sleep(writeTime)
	a.balance.Store(balance + amount)
}

type bank struct {
	customers, shops, all []*account
}

func newBank() *bank {
	b := new(bank)
	open := func(kind string, n int) []*account {
		for i := range n {
			a := &account{key: fmt.Sprintf("%s/%d", kind, i+1)}
			a.balance.Store(openingBalance)
			b.all = append(b.all, a)
		}
		return b.all[len(b.all)-n:]
	}
	b.customers, b.shops = open("customer", customers), open("shop", shops)
	return b
}

// count adds up the money, and fails if that is not what the bank opened with.
func (b *bank) count() (int64, error) {
	var total int64
	for _, a := range b.all {
		total += a.balance.Load()
	}
	if want := int64(len(b.all)) * openingBalance; total != want {
		return total, fmt.Errorf("the accounts hold $%d, but opened with $%d: the locks did not protect them", total, want)
	}
	return total, nil
}

// move takes money from one account and then gives it to another, locking each
// as it comes to it. That habit is what deadlocks. between runs while only the
// first is held, and refused as soon as the second is not granted.
func move(ctx context.Context, s *client.Session, from, to *account, amount int64, between func(), refused func(error)) error {
	if _, err := s.Lock(ctx, from.key); err != nil {
		return err
	}
	from.add(-amount)
	between()
	if _, err := s.Lock(ctx, to.key); err != nil {
		refused(err)
		from.add(amount) // a victim still holds its locks, so this is safe
		return err
	}
	to.add(amount)
	return nil
}

// audit counts the money while it holds every account shared.
func (b *bank) audit(ctx context.Context, s *client.Session) error {
	claims := make([]client.Claim, len(b.all))
	for i, a := range b.all {
		claims[i] = client.Shared(a.key)
	}
	if _, err := s.Acquire(ctx, client.Forever, claims...); err != nil {
		return err
	}
	_, err := b.count()
	return err
}
