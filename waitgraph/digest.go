package waitgraph

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
)

// digest hashes a sequence of fields, alike on every node and in every release.
type digest []byte

func (d digest) text(text string) digest { return append(d.number(uint64(len(text))), text...) }
func (d digest) number(n uint64) digest  { return binary.AppendUvarint(d, n) }
func (d digest) sum() uint64             { return xxhash.Sum64(d) }
