package peer

import (
	"encoding/binary"
	"io"
	"math"
)

// A frame has no limit of its own. A report is as large as the sender's waits,
// and to refuse it would keep their deadlocks from being found.
const (
	headerSize = 8 // a frame's length, big-endian
	heartbeat  = math.MaxUint64
	readSize   = 64 << 10
	// keptBuffer is the largest buffer that an idle link holds on to.
	keptBuffer = 1 << 20
)

var heartbeatFrame = binary.BigEndian.AppendUint64(nil, heartbeat)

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
		size := binary.BigEndian.Uint64(f.buffer[f.start:])
		if size == heartbeat {
			f.start += headerSize
			continue
		}
		if size > uint64(f.end-f.start-headerSize) {
			break
		}
		stop := f.start + headerSize + int(size)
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
	case f.buffer == nil, len(f.buffer) > keptBuffer && len(partial) < readSize/2:
		f.buffer = make([]byte, readSize)
	case len(partial) == len(f.buffer):
		needed := max(binary.BigEndian.Uint64(partial), keptBuffer-headerSize)
		f.buffer = make([]byte, headerSize+min(needed, 4*uint64(len(partial))-headerSize))
	case f.start == 0:
		return
	}
	f.start, f.end = 0, copy(f.buffer, partial)
}
