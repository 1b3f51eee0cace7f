package client

import (
	"bytes"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
)

// mark is a number that a running function has to itself, from 1. It tells
// whether other code runs on that function's goroutine.
//
// Go tells a goroutine's id only in a stack trace, which takes microseconds. So
// the function is instead called through one frame for each octal digit of its
// mark, which takes nanoseconds. Code that finds those frames on its own stack
// is on that goroutine. Only code that asks pays for reading the stack.
type mark uint32

// marks keeps the numbers small, by reusing them.
var marks struct {
	sync.Mutex
	free []mark
	last mark
}

func takeMark() mark {
	marks.Lock()
	defer marks.Unlock()
	n := len(marks.free)
	if n == 0 {
		marks.last++
		return marks.last
	}
	m := marks.free[n-1]
	marks.free = marks.free[:n-1]
	return m
}

func (m mark) giveBack() {
	marks.Lock()
	defer marks.Unlock()
	marks.free = append(marks.free, m)
}

// spell calls f beneath the digits of m, lowest first. Each digit leaves two
// frames: its own, and one of spell.
//
//go:noinline
func (m mark) spell(f func()) {
	if m == 0 {
		f()
		return
	}
	switch rest := m / 8; m % 8 {
	case 0:
		digit0(rest, f)
	case 1:
		digit1(rest, f)
	case 2:
		digit2(rest, f)
	case 3:
		digit3(rest, f)
	case 4:
		digit4(rest, f)
	case 5:
		digit5(rest, f)
	case 6:
		digit6(rest, f)
	case 7:
		digit7(rest, f)
	}
}

//go:noinline
func digit0(rest mark, f func()) { rest.spell(f) }

//go:noinline
func digit1(rest mark, f func()) { rest.spell(f) }

//go:noinline
func digit2(rest mark, f func()) { rest.spell(f) }

//go:noinline
func digit3(rest mark, f func()) { rest.spell(f) }

//go:noinline
func digit4(rest mark, f func()) { rest.spell(f) }

//go:noinline
func digit5(rest mark, f func()) { rest.spell(f) }

//go:noinline
func digit6(rest mark, f func()) { rest.spell(f) }

//go:noinline
func digit7(rest mark, f func()) { rest.spell(f) }

// digitFrames has the address that each digit leaves on the stack.
var digitFrames = func() (frames [8]uintptr) {
	const skip = 5 // Callers, its caller, spell, the leading 1, spell
	for digit := range frames {
		mark(8 + digit).spell(func() { runtime.Callers(skip, frames[digit:digit+1]) })
	}
	return frames
}()

// reach is how many frames one kind of caller has lately had to read. Each costs
// about 0.1 µs, and a reading that falls short must start again from the top.
type reach struct{ frames atomic.Int32 }

var reachOfDo, reachOfCall, reachOfResume, reachOfStatement reach

// learn rises at once, and falls slowly.
func (r *reach) learn(needed int) {
	if last := r.frames.Load(); int(last) != needed {
		r.frames.Store(max(int32(needed), last-1))
	}
}

// onStack reports whether the caller runs beneath m.
func (m mark) onStack(r *reach) bool {
	var near [stackDepth]uintptr
	return m.endIn(near[:returnAddresses(&near)]) > 0 || m.onWholeStack(r)
}

// onWholeStack is the slow way, which reaches any depth and passes calls from C.
func (m mark) onWholeStack(r *reach) bool {
	var few [64]uintptr
	frames := few[:min(len(few), max(1, int(r.frames.Load())))]
	for {
		n := runtime.Callers(2, frames)
		end := m.endIn(frames[:n])
		switch {
		case end > 0:
			r.learn(min(end, len(few)))
			return true
		case n < len(frames):
			r.learn(min(n+1, len(few)))
			return false
		case len(frames) < len(few):
			frames = few[:]
		default:
			frames = make([]uintptr, 8*len(frames))
		}
	}
}

// endIn returns how many of the frames, innermost first, it takes to show the whole
// of m, or 0 if they do not. Digits at their very end may be only part of a number.
func (m mark) endIn(frames []uintptr) int {
	var read mark
	for i := 0; i < len(frames); i++ {
		digit := -1
		if frames[i]-firstDigitFrame <= digitFramesSpan {
			digit = slices.Index(digitFrames[:], frames[i])
		}
		switch {
		case digit >= 0:
			read = read*8 + mark(digit)
			i++ // past the frame of spell
		case read == m:
			return i + 1
		default:
			read = 0
		}
	}
	return 0
}

// goroutineID is the slow way to know a goroutine, for work that has no function
// to call beneath a mark. It is 0 if the runtime does not tell.
func goroutineID() uint64 {
	var trace [40]byte
	text := bytes.TrimPrefix(trace[:runtime.Stack(trace[:], false)], []byte("goroutine "))
	digits, _, _ := bytes.Cut(text, []byte(" "))
	id, _ := strconv.ParseUint(string(digits), 10, 64)
	return id
}
