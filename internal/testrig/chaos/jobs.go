package chaos

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/lockd/lockd/client"
)

// job is one way to use locks. Half of its workers use REST.
type job struct {
	name      string
	workers   int
	ttl, rest time.Duration
	deadlocks bool // whether it can be a victim
	restOnly  bool
	run       func(*worker)
}

const (
	usualTTL  = 4 * time.Second
	shortTTL  = time.Second
	moment    = 2 * time.Millisecond
	poolLimit = 3
)

var jobs = []job{
	{name: "counter", workers: 4, ttl: usualTTL, rest: 5 * moment, run: count},
	{name: "reader", workers: 4, ttl: usualTTL, rest: 10 * moment, run: read},
	{name: "keeper", workers: 4, ttl: usualTTL, rest: moment, run: keep},
	{name: "prober", workers: 2, ttl: usualTTL, rest: 10 * moment, run: probe},
	{name: "transfer", workers: 4, ttl: usualTTL, rest: 15 * moment, deadlocks: true, run: transfer},
	{name: "upgrader", workers: 2, ttl: usualTTL, rest: 15 * moment, deadlocks: true, run: upgrade},
	{name: "pool", workers: 6, ttl: usualTTL, rest: 5 * moment, run: borrow},
	{name: "sleeper", workers: 2, ttl: shortTTL, rest: moment, restOnly: true, run: oversleep},
}

func pick(family string, size int) string { return fmt.Sprint(family, "/", rand.N(size)) }

// count takes hot keys one after another in one session, so that a late copy of
// one release meets a newer hold.
func count(w *worker) {
	for range 4 {
		key := pick("counter", 2)
		w.increment(key, w.lock(client.Exclusive(key)), func() { w.linger(jitter(moment)) })
		w.unlock(key)
	}
}

// read shares the counters' keys, in order, so it can be in no deadlock.
func read(w *worker) {
	w.lock(client.Shared("counter/0"))
	w.lock(client.Shared("counter/1"))
	w.linger(jitter(moment))
}

const keptKeys = 4

// keep holds a key for long enough to be holding it when a fault strikes.
func keep(w *worker) {
	claim := client.Exclusive(pick("kept", keptKeys))
	fence := w.acquire(pollWait, claim)
	w.increment(claim.Key, fence, func() { w.linger(jitter(700 * time.Millisecond)) })
	w.confirm(claim, fence)
}

// probe tries the kept keys, to get one the moment that it is wrongly free.
func probe(w *worker) {
	key := pick("kept", keptKeys)
	w.increment(key, w.acquire(0, client.Exclusive(key)), func() {})
}

// transfer takes one account and then two more at once, in no order.
func transfer(w *worker) {
	order := rand.Perm(5)
	account := func(i int) client.Claim { return client.Exclusive(fmt.Sprint("account/", order[i])) }
	fence := w.lock(account(0))
	w.increment(account(0).Key, fence, func() {
		w.linger(jitter(moment))
		w.lock(account(1), client.Shared(account(2).Key))
	})
}

// upgrade deadlocks whenever two are reading at once.
func upgrade(w *worker) {
	w.lock(client.Shared("ledger"))
	w.linger(jitter(2 * moment))
	w.increment("ledger", w.lock(client.Exclusive("ledger")), func() {})
}

// borrow takes permits of a pool, and now and then the whole of it.
func borrow(w *worker) {
	claim := client.Permits("pool", poolLimit, 1+rand.N(2))
	if rand.N(20) == 0 {
		claim = client.Exclusive("pool")
	}
	w.lock(claim)
	w.linger(jitter(5 * moment))
}

// oversleep lets its lease run out, and then writes as if it had not.
func oversleep(w *worker) {
	w.increment("nap", w.lock(client.Exclusive("nap")), func() { time.Sleep(jitter(shortTTL * 3 / 4)) })
}
