package lockorder

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// isCode reports whether a site is a line of a program, and not a command or nothing.
func isCode(site string) bool { return site != "" && wire.Frames(site)[0].Line > 0 }

// Code is the part of a program that decides the order of two locks.
type Code struct {
	// Line is for people: "bank/refund.go:40". It is empty if there is no site.
	Line string
	// Place is the file and function. It stays the same when lines shift.
	Place string
	// named tells that Place has a function, so that it is one part of its file.
	named bool
}

// CodeOf finds the code that took one lock at heldSite and then asked for another at site.
// That is where the two call stacks part: the frames within it are wrappers and helpers,
// and those around it only its callers.
func CodeOf(heldSite, site string) Code {
	held, asked := wire.Frames(heldSite), wire.Frames(site)
	if len(asked) == 0 {
		return Code{}
	}
	frame, line := asked[0], asked[0].Place()
	if len(asked) > 1 { // if the stacks never part, either may be the loop
		line += " < " + asked[1].Place()
	}
	if own := unshared(held, asked); len(own) > 0 {
		frame = cmp.Or(outermost(held, own, sameFunction), outermost(held, own, sameFile), own[0])
		line = frame.Place()
	}
	if frame.Line == 0 {
		frame.File = Mask(frame.File)
	}
	return Code{line, frame.File + " " + frame.Function, frame.Function != ""}
}

// unshared returns the first run of asked that has no frame of held.
func unshared(held, asked []wire.Frame) (own []wire.Frame) {
	for _, frame := range asked {
		if !slices.Contains(held, frame) {
			own = append(own, frame)
		} else if len(own) > 0 {
			break
		}
	}
	return own
}

// outermost returns the frame of own that is near the outermost possible frame of held,
// or the zero Frame.
func outermost(held, own []wire.Frame, near func(a, b wire.Frame) bool) wire.Frame {
	for _, h := range slices.Backward(held) {
		for _, frame := range slices.Backward(own) {
			if near(h, frame) {
				return frame
			}
		}
	}
	return wire.Frame{}
}

// outerFunction takes off what Go and Python add to the name of a function for one that
// is written inside it.
func outerFunction(name string) string {
	for _, inner := range [...]string{".func", "-range", ".<locals>"} {
		outer, rest, _ := strings.Cut(name, inner)
		if rest != "" && !isLetter(rest[0]) {
			name = outer
		}
	}
	return name
}

func sameFile(a, b wire.Frame) bool { return a.File == b.File }

func sameFunction(a, b wire.Frame) bool {
	return a.File == b.File && outerFunction(a.Function) == outerFunction(b.Function)
}
