package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/lockd/lockd/api/wire"
)

const checkTimeout = 2 * time.Minute

// Hold is one grant of one key, as its client saw it. Times are since the load began.
type Hold struct {
	Session string
	Claim   wire.Claim
	Fence   wire.Fence
	// The grant took effect between Asked and Granted. It lasted at least until
	// Until: when the client began to release it, or its lease may have ended.
	Asked, Granted, Until time.Duration
}

func (h *Hold) String() string {
	return fmt.Sprintf("%s had %s %v with fence %d: asked %v, granted %v, until %v", h.Session, h.Claim.Key, h.Claim.Mode, h.Fence, h.Asked, h.Granted, h.Until)
}

// CheckHistory returns an error for each key whose holds no correct lock could
// have granted.
func CheckHistory(holds []*Hold) error {
	byKey := map[string][]porcupine.Operation{}
	for _, h := range holds {
		// A hold may really have lasted longer, but ending it early can only
		// make a history pass, so a failure is never the checker's fault.
		byKey[h.Claim.Key] = append(byKey[h.Claim.Key],
			porcupine.Operation{Input: step{h, true}, Call: int64(h.Asked), Return: int64(h.Granted)},
			porcupine.Operation{Input: step{h, false}, Call: int64(h.Until), Return: int64(max(h.Until, h.Granted))})
	}
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		switch porcupine.CheckOperationsTimeout(lockModel, byKey[key], checkTimeout) {
		case porcupine.Illegal:
			errs = append(errs, fmt.Errorf("the history of %s is not linearizable:\n%s", key, evidence(byKey[key])))
		case porcupine.Unknown:
			errs = append(errs, fmt.Errorf("the history of %s could not be checked within %v", key, checkTimeout))
		}
	}
	return errors.Join(errs...)
}

// evidence lists the holds around the first grant that fits no order.
func evidence(operations []porcupine.Operation) string {
	_, info := porcupine.CheckOperationsVerbose(lockModel, operations, checkTimeout)
	placed := map[int]bool{}
	if orders := info.PartialLinearizations()[0]; len(orders) > 0 {
		for _, id := range slices.MaxFunc(orders, func(a, b []int) int { return cmp.Compare(len(a), len(b)) }) {
			placed[id] = true
		}
	}
	var misfit *Hold
	for id, operation := range operations {
		if s := operation.Input.(step); s.begins && !placed[id] && (misfit == nil || s.hold.Granted < misfit.Granted) {
			misfit = s.hold
		}
	}
	var lines []string
	for _, operation := range operations {
		if s := operation.Input.(step); s.begins && misfit != nil && s.hold.Granted <= misfit.Granted && (s.hold.Until >= misfit.Asked || s.hold.Fence >= misfit.Fence) {
			lines = append(lines, "\t"+s.hold.String())
		}
	}
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}

// step is the beginning or the end of a hold.
type step struct {
	hold   *Hold
	begins bool
}

// lock is the model of one key.
type lock struct {
	held    []*Hold
	highest [wire.Permit + 1]wire.Fence // ever granted, by mode
}

var lockModel = porcupine.Model{
	Init: func() any { return lock{} },
	Step: func(state, input, _ any) (bool, any) {
		l, s := state.(lock), input.(step)
		if s.begins {
			return l.admits(s.hold), l.with(s.hold)
		}
		at := slices.Index(l.held, s.hold)
		if at >= 0 {
			l.held = slices.Delete(slices.Clone(l.held), at, at+1)
		}
		return at >= 0, l
	},
	Equal: func(x, y any) bool {
		a, b := x.(lock), y.(lock)
		return a.highest == b.highest && len(a.held) == len(b.held) &&
			!slices.ContainsFunc(a.held, func(h *Hold) bool { return !slices.Contains(b.held, h) })
	},
}

func conflict(a, b wire.Mode) bool { return a != b || a == wire.Exclusive }

func (l lock) admits(h *Hold) bool {
	for mode, fence := range l.highest {
		if conflict(wire.Mode(mode), h.Claim.Mode) && h.Fence <= fence {
			return false
		}
	}
	permits := h.Claim.Count
	for _, other := range l.held {
		if other.Session != h.Session {
			if conflict(other.Claim.Mode, h.Claim.Mode) {
				return false
			}
			permits += other.Claim.Count
		}
	}
	return h.Claim.Mode != wire.Permit || permits <= h.Claim.Limit
}

func (l lock) with(h *Hold) lock {
	l.held = append(slices.Clip(l.held), h)
	l.highest[h.Claim.Mode] = max(l.highest[h.Claim.Mode], h.Fence)
	return l
}
