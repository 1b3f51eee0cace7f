package peer

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
)

// MaxFrame is the size of the largest frame.
const MaxFrame = 256 << 20

const (
	headerSize = 4 // a frame's length, big-endian
	heartbeat  = math.MaxUint32
	readSize   = 64 << 10
	// keptBuffer is the largest buffer that an idle link holds on to.
	keptBuffer = 1 << 20
)

var heartbeatFrame = binary.BigEndian.AppendUint32(nil, heartbeat)

func frameTooLarge(size uint64) error {
	return fmt.Errorf("a frame of %d bytes is over the limit of %d", size, MaxFrame)
}

// frameReader cuts a stream into frames.
type frameReader struct {
	buffer     []byte
	start, end int // of the bytes that are not yet part of a complete frame
	frames     [][]byte
}

// next reads once, and returns the frames that this completed. They are valid
// until the next call.
func (f *frameReader) next(r io.Reader) ([][]byte, error) {
	f.makeRoom()
	n, err := r.Read(f.buffer[f.end:])
	f.end += n
	for f.end-f.start >= headerSize {
		size := binary.BigEndian.Uint32(f.buffer[f.start:])
		if size == heartbeat {
			f.start += headerSize
			continue
		}
		if size > MaxFrame {
			return f.frames, frameTooLarge(uint64(size))
		}
		stop := f.start + headerSize + int(size)
		if stop > f.end {
			break
		}
		f.frames = append(f.frames, f.buffer[f.start+headerSize:stop:stop])
		f.start = stop
	}
	return f.frames, err
}

// makeRoom grows the buffer as bytes arrive, not as a header promises them.
func (f *frameReader) makeRoom() {
	clear(f.frames)
	f.frames = f.frames[:0]
	partial := f.buffer[f.start:f.end]
	switch {
	case len(partial) == len(f.buffer):
		f.buffer = make([]byte, min(max(4*len(partial), readSize), headerSize+MaxFrame))
	case len(f.buffer) > keptBuffer && len(partial) < readSize/2:
		f.buffer = make([]byte, readSize)
	case f.start == 0:
		return
	}
	f.start, f.end = 0, copy(f.buffer, partial)
}
