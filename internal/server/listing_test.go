package server

import (
	"slices"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func TestAListingShowsTheLatestHoldersAndWholeFamilies(t *testing.T) {
	writer := func(name string, fence wire.Fence) wire.Holder {
		return wire.Holder{Session: name, Mode: wire.Exclusive, Fence: fence}
	}
	reader := func(name string, fence wire.Fence) wire.Holder {
		return wire.Holder{Session: name, Mode: wire.Shared, Fence: fence}
	}
	for _, c := range []struct {
		story string
		homes [][]wire.Holder
		want  []string
	}{
		{"the key changed hands", [][]wire.Holder{{writer("new", 2)}, {writer("old", 1)}}, []string{"new"}},
		{"readers on two homes", [][]wire.Holder{{reader("b", 2)}, {reader("a", 1)}}, []string{"a", "b"}},
		{"a family", [][]wire.Holder{{reader("c", 1), writer("a", 1), writer("b", 1)}}, []string{"a", "b", "c"}},
		{"a child upgraded after a reader left", [][]wire.Holder{{reader("gone", 2)}, {reader("a", 1), writer("b", 3)}}, []string{"a", "b"}},
		{"a family gave way to a reader", [][]wire.Holder{{writer("a", 1), writer("b", 1)}, {reader("c", 2)}}, []string{"c"}},
	} {
		var got []string
		for _, h := range latestHolders(c.homes) {
			got = append(got, h.Session)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the holders are %v, want %v", c.story, got, c.want)
		}
	}
}
