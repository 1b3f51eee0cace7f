package api

import "github.com/tinylib/msgp/msgp"

// protocolV1 is the subprotocol whose records cannot grow: its clients refuse an
// array that is longer than they expect. Their calls decode like any others.
// Each message to them is cut down to the shapes below, which must never change.
const protocolV1 = "lockd.v1"

var (
	v1Message = record(whole, listOf(v1Answer))
	v1Answer  = record(whole, whole, v1SessionID, whole, whole, whole, listOf(v1Hold), whole, v1Info)
	v1Info    = mapWith(map[string]shape{"Locks": listOf(v1Hold), "WaitingFor": listOf(v1Claim)})

	v1SessionID = record(whole, whole)
	v1Hold      = record(whole, whole, whole, whole, whole)
	v1Claim     = record(whole, whole, whole, whole)
)

// A shape moves the first value of in to the end of out, less the fields that
// the shape lacks. This node encoded in, so reading it cannot fail.
type shape func(out, in []byte) (longer, rest []byte)

// whole keeps all of a value.
func whole(out, in []byte) ([]byte, []byte) {
	rest, _ := msgp.Skip(in)
	return append(out, in[:len(in)-len(rest)]...), rest
}

// record keeps the first fields of an array.
func record(fields ...shape) shape {
	return func(out, in []byte) ([]byte, []byte) {
		count, in, _ := msgp.ReadArrayHeaderBytes(in)
		out = msgp.AppendArrayHeader(out, uint32(len(fields)))
		for _, field := range fields {
			out, in = field(out, in)
		}
		for range int(count) - len(fields) {
			in, _ = msgp.Skip(in)
		}
		return out, in
	}
}

func listOf(element shape) shape {
	return func(out, in []byte) ([]byte, []byte) {
		count, in, _ := msgp.ReadArrayHeaderBytes(in)
		out = msgp.AppendArrayHeader(out, count)
		for range count {
			out, in = element(out, in)
		}
		return out, in
	}
}

// mapWith keeps nil, or every entry of a map. The entries named get a shape.
func mapWith(shapes map[string]shape) shape {
	return func(out, in []byte) ([]byte, []byte) {
		if msgp.IsNil(in) {
			return whole(out, in)
		}
		count, in, _ := msgp.ReadMapHeaderBytes(in)
		out = msgp.AppendMapHeader(out, count)
		for range count {
			name, _, _ := msgp.ReadStringZC(in)
			value := shapes[string(name)]
			if value == nil {
				value = whole
			}
			out, in = value(whole(out, in))
		}
		return out, in
	}
}
