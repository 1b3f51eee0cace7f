package client

import (
	"math/bits"
	"runtime"
	"slices"
	"sync"
)

const (
	// stackDepth is how many return addresses tell one stack from another. A site is
	// read from fewer frames, since runtime.Callers leaves the compiler's wrappers out.
	stackDepth = 64
	siteDepth  = 48
	// maxKnownStacks bounds the stacks whose sites are remembered.
	maxKnownStacks = 16_384
)

// knownSites has the site of each stack that has been seen, by the stack's hash.
var knownSites = struct {
	sync.RWMutex
	byStack map[uint64]string
}{byStack: map[uint64]string{}}

// CallerSite tells where in its own code the calling goroutine is: up to four frames,
// innermost first, each as "file:line function" on a line of its own. The client finds
// the site of each lock and call so by itself; this is for adapters.
//
// It leaves out the standard library, lockd's packages, and the packages whose import
// paths begin with one of libraries. Those must be the same each time from one place,
// because a stack is looked into only the first time that it is seen.
func CallerSite(libraries ...string) string {
	stack := stackHash()
	knownSites.RLock()
	site, known := knownSites.byStack[stack]
	knownSites.RUnlock()
	if known {
		return site
	}
	site = thisProgram().site(callerFrames(), libraries)
	knownSites.Lock()
	defer knownSites.Unlock()
	if len(knownSites.byStack) == maxKnownStacks {
		clear(knownSites.byStack)
	}
	knownSites.byStack[stack] = site
	return site
}

// stackHash leaves out the frames that spell a mark, which differ from one Do to the next.
func stackHash() (hash uint64) {
	var addresses [stackDepth]uintptr
	count := returnAddresses(&addresses)
	for i := 0; i < count; i++ {
		address := addresses[i]
		if address-firstDigitFrame <= digitFramesSpan && slices.Contains(digitFrames[:], address) {
			i++ // past the frame of spell
			continue
		}
		hash = bits.RotateLeft64((hash^uint64(address))*0x9e3779b97f4a7c15, 29)
	}
	return hash
}

// The digits' frames lie close together, so one comparison rules out most others.
var (
	firstDigitFrame = slices.Min(digitFrames[:])
	digitFramesSpan = slices.Max(digitFrames[:]) - firstDigitFrame
)

// callerFrames ends where C has called Go, as returnAddresses may.
func callerFrames() (all []runtime.Frame) {
	addresses := make([]uintptr, siteDepth)
	frames := runtime.CallersFrames(addresses[:runtime.Callers(2, addresses)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		all, more = append(all, frame), more && frame.Function != "runtime.cgocallback"
	}
	return all
}
