package main

import "testing"

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]int64{
		"512MiB": 512 << 20, " 512 mi ": 512 << 20, "1.5GB": 1.5e9, "2g": 2e9, "1073741824": 1 << 30,
		"512": 0, "0": 0, "-1G": 0, "1,5GB": 0, "50%": 0, "lots": 0, "15EiB": 0,
	} {
		var m memoryLimit
		if err := m.Set(typed); m.bytes != want || (err == nil) != (want > 0) {
			t.Errorf("%q is %d, %v; want %d", typed, m.bytes, err, want)
		}
	}
}
