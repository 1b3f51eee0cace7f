package snapshot

import (
	"math/rand/v2"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

const opening = 100 // each branch's balance at the start

// packet is a marker or, without one, a transfer.
type packet struct {
	marker *ID
	amount int
}

// bank is branches that send each other money over FIFO channels.
type bank struct {
	balances  []int
	channels  [][][]packet // by sender and receiver
	recorders []*Recorder[int, int]
	collector *Collector[*Local[int, int]]
	totals    []int // of the finished snapshots
	deaf      bool  // a planted fault: channels are not recorded
}

func newBank(branches int) *bank {
	b := &bank{collector: NewCollector[*Local[int, int]](branches)}
	for i := range branches {
		var peers []wire.NodeID
		for j := range branches {
			if j != i {
				peers = append(peers, wire.NodeID(j))
			}
		}
		b.balances = append(b.balances, opening)
		b.channels = append(b.channels, make([][]packet, branches))
		b.recorders = append(b.recorders, NewRecorder[int, int](peers, func(ID) int { return b.balances[i] }))
	}
	return b
}

func (b *bank) recorded(branch int, id ID, first bool, done *Local[int, int]) {
	for to := range b.balances {
		if first && to != branch {
			b.channels[branch][to] = append(b.channels[branch][to], packet{marker: &id})
		}
	}
	if done == nil {
		return
	}
	if parts := b.collector.Add(id, done); parts != nil {
		total := 0
		for _, part := range parts {
			total += part.State
			for _, transfer := range part.InFlight {
				total += transfer.Message
			}
		}
		b.totals = append(b.totals, total)
	}
}

func (b *bank) deliver(from, to int) bool {
	if len(b.channels[from][to]) == 0 {
		return false
	}
	p := b.channels[from][to][0]
	b.channels[from][to] = b.channels[from][to][1:]
	if p.marker != nil {
		first, done := b.recorders[to].Marker(*p.marker, wire.NodeID(from))
		b.recorded(to, *p.marker, first, done)
		return true
	}
	if b.recorders[to].Recording() && !b.deaf {
		b.recorders[to].Message(wire.NodeID(from), p.amount)
	}
	b.balances[to] += p.amount
	return true
}

// run trades and snapshots at random, then drains the channels.
func (b *bank) run(rng *rand.Rand) (started int) {
	n := len(b.balances)
	for range 400 {
		from, to := rng.IntN(n), rng.IntN(n)
		switch roll := rng.IntN(20); {
		case roll == 0:
			started++
			id := ID{Initiator: wire.NodeID(from), Number: uint64(started)}
			b.recorded(from, id, true, b.recorders[from].Start(id))
		case roll < 8 && from != to:
			amount := rng.IntN(b.balances[from] + 1)
			b.balances[from] -= amount
			b.channels[from][to] = append(b.channels[from][to], packet{amount: amount})
		default:
			b.deliver(from, to)
		}
	}
	for busy := true; busy; {
		busy = false
		for i := range n * n {
			busy = b.deliver(i/n, i%n) || busy
		}
	}
	return started
}

func TestEverySnapshotConservesMoney(t *testing.T) {
	for seed := range uint64(500) {
		branches := 1 + int(seed%5)
		b := newBank(branches)
		if started := b.run(rand.New(rand.NewPCG(seed, 0))); len(b.totals) != started {
			t.Fatalf("seed %d: %d of %d snapshots finished", seed, len(b.totals), started)
		}
		for _, total := range b.totals {
			if total != branches*opening {
				t.Fatalf("seed %d: a snapshot counts %d, want %d", seed, total, branches*opening)
			}
		}
		for i, r := range b.recorders {
			if r.Recording() {
				t.Fatalf("seed %d: branch %d is still recording", seed, i)
			}
		}
		if len(b.collector.parts) != 0 {
			t.Fatalf("seed %d: the collector keeps finished snapshots", seed)
		}
	}
}

func TestMoneyGoesMissingWithoutChannelState(t *testing.T) {
	b := newBank(3)
	b.deaf = true
	b.run(rand.New(rand.NewPCG(1, 0)))
	for _, total := range b.totals {
		if total != 3*opening {
			return
		}
	}
	t.Fatal("no snapshot missed the money in flight, so the conservation test shows nothing")
}
