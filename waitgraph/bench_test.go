package waitgraph

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func upgraders(size int) *stage {
	s := newStage()
	for i := range size {
		s.hold(fmt.Sprint("s", i), shared("hot")).wait(fmt.Sprint("s", i), exclusive("hot"))
	}
	return s
}

// crowded is a queue of readers and writers on one key, whose last reader closes a soft cycle.
func crowded(size int) *stage {
	s := newStage().hold("first", shared("hot")).hold("last", exclusive("cold"))
	for i := range size - 2 {
		if i%4 == 3 {
			s.wait(fmt.Sprint("s", i), shared("hot"))
		} else {
			s.wait(fmt.Sprint("s", i), exclusive("hot"))
		}
	}
	return s.wait("last", shared("hot")).wait("first", exclusive("cold"))
}

// shuffled makes actors s0, s1 and so on, whose values have nothing to do with their order.
func shuffled(size int) *stage {
	s, rng := newStage(), rand.New(rand.NewPCG(1, 1))
	for i := range size {
		s.actor(fmt.Sprint("s", i)).Priority = rng.Int64N(1000)
	}
	return s
}

func tangle(size int) *stage {
	s, rng := shuffled(size), rand.New(rand.NewPCG(2, 2))
	key := func(i int) string { return fmt.Sprint("key/", i%size) }
	for i, name := range s.names {
		other := func() string { return key(i + 1 + rng.IntN(size-1)) }
		s.hold(name, exclusive(key(i))).wait(name, exclusive(other()), exclusive(other()), exclusive(other()))
	}
	return s
}

// deep is pairs of families up to 100 deep, whose members all hold their root's key,
// and whose innermost want each other's.
func deep(size int) *stage {
	s := newStage()
	for family := range max(2, size/100) {
		key, name := fmt.Sprint("key/", family), fmt.Sprint("f", family)
		s.hold(name, exclusive(key))
		for depth := range min(size/2, 100) - 1 {
			parent := name
			name = fmt.Sprint("f", family, "-", depth)
			s.child(parent, name).hold(name, exclusive(key))
		}
		s.wait(name, exclusive(fmt.Sprint("key/", family^1)))
	}
	return s
}

// wide is one parent whose children all hold its key shared, and want it exclusive if they upgrade.
func wide(size int, upgrade bool) *stage {
	s := newStage().hold("other", exclusive("cold")).hold("parent", shared("hot"))
	for i := range size {
		name, wanted := fmt.Sprint("s", i), "cold"
		if upgrade {
			wanted = "hot"
		}
		s.child("parent", name).hold(name, shared("hot")).wait(name, exclusive(wanted))
	}
	if !upgrade {
		s.wait("other", exclusive("hot"))
	}
	return s
}

var shapes = []struct {
	name  string
	build func(size int) *stage
}{
	{"ring", func(size int) *stage { return shuffled(size).ring("s", size) }},
	{"cycles", func(size int) *stage {
		s := newStage()
		for i := range size / 2 {
			s.ring(fmt.Sprint("r", i, "-"), 2)
		}
		return s
	}},
	{"tangle", tangle},
	{"hot-key", crowded},
	{"upgraders", upgraders},
	{"deep", deep},
	{"wide", func(size int) *stage { return wide(size, false) }},
	{"wide-upgraders", func(size int) *stage { return wide(size, true) }},
	{"pool", func(size int) *stage { return newStage().pool(size, size, size) }},
}

func benchmarkShapes(b *testing.B, sizes []int, run func(*testing.B, *Cut)) {
	for _, shape := range shapes {
		for _, size := range sizes {
			b.Run(fmt.Sprint(shape.name, "/", size), func(b *testing.B) {
				cut := shape.build(size).Cut
				b.ReportAllocs()
				run(b, &cut)
			})
		}
	}
}

func BenchmarkPlan(b *testing.B) {
	benchmarkShapes(b, []int{2, 64, 10_000, 100_000}, func(b *testing.B, cut *Cut) {
		var plan Plan
		for b.Loop() {
			plan = NewDetector(30 * second).Plan(cut)
		}
		b.ReportMetric(float64(len(plan.Verdicts)), "victims")
	})
}

// BenchmarkUntangle runs all the rounds that a tangle takes, with each round's victims closing.
func BenchmarkUntangle(b *testing.B) {
	for _, size := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			var rounds, victims int
			for b.Loop() {
				b.StopTimer()
				s := tangle(size)
				b.StartTimer()
				rounds, victims = s.untangle()
			}
			b.ReportMetric(float64(rounds), "rounds")
			b.ReportMetric(float64(victims), "victims")
		})
	}
}

// untangle closes each round's victims, until a round has none.
func (s *stage) untangle() (rounds, victims int) {
	for d := NewDetector(0); ; rounds++ {
		var closed []wire.SessionID
		for _, v := range d.Plan(&s.Cut).Verdicts {
			closed = append(closed, v.Session)
		}
		if len(closed) == 0 {
			return rounds, victims
		}
		victims += len(closed)
		s.close(closed...)
	}
}

func BenchmarkMerge(b *testing.B) {
	benchmarkShapes(b, []int{10_000, 100_000}, func(b *testing.B, cut *Cut) {
		for b.Loop() {
			Merge(cut)
		}
	})
}

func BenchmarkSummarize(b *testing.B) {
	benchmarkShapes(b, []int{10_000, 100_000}, func(b *testing.B, cut *Cut) {
		for b.Loop() {
			Summarize(cut)
		}
	})
}
