package lockmgr

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lockorder"
)

// BenchmarkOrders times one acquire and its release, by a session that holds some keys. What
// order checking adds should stop growing at the window.
func BenchmarkOrders(b *testing.B) {
	const site = "bank/lock.go:12 bank.lock\nbank/transfer.go:%d bank.Transfer\nweb/handler.go:80 web.Handle"
	for _, holds := range []int{0, 1, 100, 10_000} {
		for _, checked := range []bool{false, true} {
			b.Run(fmt.Sprintf("holds=%d/checked=%v", holds, checked), func(b *testing.B) {
				r := newRig(1, roomy)
				if checked {
					r.nodes[0].acquirer.orders.notebook = lockorder.NewNotebook(1)
				}
				acquire := func(key string, line int) wire.Call {
					return wire.Call{
						Op: wire.OpAcquire, Open: &spec, Locks: []wire.Claim{{Key: key, Mode: wire.Exclusive}}, Wait: second,
						Flags: wire.Brief, Site: fmt.Sprintf(site, line),
					}
				}
				r.call(0, wire.Call{Op: wire.OpOpen, Open: &spec})
				for i := range holds {
					r.call(0, acquire("account/"+strconv.Itoa(i), 40))
				}
				lock := acquire("ledger/7", 41)
				unlock := wire.Call{Op: wire.OpRelease, Locks: []wire.Claim{{Key: "ledger/7"}}, Flags: wire.Brief}
				b.ReportAllocs()
				for b.Loop() {
					r.call(0, lock)
					r.call(0, unlock)
				}
			})
		}
	}
}
