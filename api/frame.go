package api

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/tinylib/msgp/msgp"

	"github.com/lockd/lockd/api/wire"
)

// claimsPerBlock is how many one-key calls share an allocation. It is small,
// because one waiting call keeps its whole block alive.
const claimsPerBlock = 16

// maxFrameClaims is as many claims as a message can hold if each names a key. An
// empty claim takes one byte in a message, and 32 in memory.
const maxFrameClaims = wire.MaxFrameBytes / 4

// frameDecoder reads messages of wire.Calls, reusing its memory between them.
//
// The generated decoder would allocate as many calls as a message claims to
// have, and would reuse the Locks and Open that the node has kept.
type frameDecoder struct {
	calls  []wire.Call
	claims []wire.Claim // what is left of the current block
}

// decoders are lent for one message at a time, so that an idle conn keeps no memory.
var decoders = sync.Pool{New: func() any { return new(frameDecoder) }}

// memoryOf returns about how many bytes calls take, besides their text.
func memoryOf(calls []wire.Call) int {
	claims := 0
	for i := range calls {
		claims += len(calls[i].Locks)
	}
	return len(calls)*int(unsafe.Sizeof(wire.Call{})) + claims*int(unsafe.Sizeof(wire.Claim{}))
}

// decode returns the calls of one message. The slice is valid until the next
// decode; what the calls point to is theirs to keep.
func (d *frameDecoder) decode(frame []byte) ([]wire.Call, error) {
	clear(d.calls)
	d.calls = d.calls[:0]
	fields, frame, err := msgp.ReadArrayHeaderBytes(frame)
	if err != nil || fields == 0 {
		return nil, errors.New("a message is an array that starts with an array of calls")
	}
	count, frame, err := msgp.ReadArrayHeaderBytes(frame)
	if err != nil || count > wire.MaxFrameCalls {
		return nil, fmt.Errorf("a message has an array of at most %d calls", wire.MaxFrameCalls)
	}
	claims := 0
	for i := range count {
		if len(d.claims) == 0 {
			d.claims = make([]wire.Claim, claimsPerBlock)
		}
		d.calls = append(d.calls, wire.Call{Locks: d.claims[:0:1]})
		call := &d.calls[i]
		frame, err = call.UnmarshalMsg(frame)
		if err != nil {
			return nil, fmt.Errorf("call %d: %w", i, err)
		}
		if len(call.Locks) == 1 {
			d.claims = d.claims[1:]
		}
		claims += len(call.Locks)
		if claims > maxFrameClaims {
			return nil, fmt.Errorf("a message names at most %d keys", maxFrameClaims)
		}
	}
	for range fields - 1 {
		frame, err = msgp.Skip(frame)
		if err != nil {
			return nil, fmt.Errorf("a field after the calls: %w", err)
		}
	}
	if len(frame) > 0 {
		return nil, errors.New("a message has bytes after its end")
	}
	return d.calls, nil
}
