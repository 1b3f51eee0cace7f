package election

import (
	"bytes"
	"io"
	"testing"
)

// verbatim is a machine whose state is its snapshot.
type verbatim []byte

func (*verbatim) Apply([]byte) any                    { return nil }
func (v *verbatim) MarshalBinary() ([]byte, error)    { return *v, nil }
func (v *verbatim) UnmarshalBinary(data []byte) error { *v = data; return nil }

// FuzzRestore checks that whatever is accepted as a snapshot is written back the same.
func FuzzRestore(f *testing.F) {
	for _, seed := range []string{"", "\x02", "\x01\x00\x00", "\x01\x00\x00\x00\x00", "\x01\x00\x00\x00\x07\x00\x00\x00\x00machine"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s := &state{machine: &verbatim{}, changed: &signal{}}
		if s.Restore(io.NopCloser(bytes.NewReader(data))) != nil {
			return
		}
		if again, err := s.Snapshot(); err != nil || !bytes.Equal(again.(snapshot), data) {
			t.Errorf("%q came back as %q, %v", data, again, err)
		}
	})
}
