package smallmap

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestActsAsAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var m Map[int]
	want := map[string]int{}
	for step := 1; step <= 20_000; step++ {
		key := string(rune('a' + random.IntN(5)))
		switch choice := random.IntN(41); {
		case choice == 0:
			m.Clear()
			clear(want)
		case choice%2 == 0:
			m.Delete(key)
			delete(want, key)
		default:
			m.Set(key, step)
			want[key] = step
		}
		yielded := 0
		for range m.All() {
			yielded++
		}
		if got := maps.Collect(m.All()); !maps.Equal(got, want) || yielded != len(want) || m.Len() != len(want) || m.Get(key) != want[key] {
			t.Fatalf("step %d: %d keys %v, want %v", step, yielded, got, want)
		}
	}
}
