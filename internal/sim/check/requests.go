package check

import (
	"fmt"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// Request is one wait for keys, from asking to its end.
type Request struct {
	Asker  string
	Claims []wire.Claim
	Asked  time.Duration
	// Placed is when it had a place that later requests must respect, and Left
	// is when it may have lost that place, by being granted or in any other way.
	Placed, Left time.Duration
	Granted      time.Duration
	// MayOvertake marks an upgrade, or a request moved to dissolve a deadlock.
	MayOvertake bool
}

// NewRequest records a request to which nothing has happened yet.
func NewRequest(asker string, claims []wire.Claim, asked time.Duration) *Request {
	return &Request{Asker: asker, Claims: claims, Asked: asked, Placed: Never, Left: Never, Granted: Never}
}

func (r *Request) String() string {
	return fmt.Sprintf("%s's request for %v (asked at %v)", r.Asker, r.Claims, r.Asked)
}

func anyContend(some, others []wire.Claim) bool {
	for _, a := range some {
		for _, b := range others {
			if contend(a, b) {
				return true
			}
		}
	}
	return false
}

// Order checks that no request was overtaken by a conflicting one that was asked
// for after it had its place.
func Order(requests []*Request) error {
	for _, late := range requests {
		if late.Granted == Never || late.MayOvertake {
			continue
		}
		for _, early := range requests {
			if early.Placed < late.Asked && late.Granted < early.Left && early.Asker != late.Asker && anyContend(early.Claims, late.Claims) {
				return Broken(RuleOrder, "%v was granted at %v, ahead of %v, which had its place from %v",
					late, late.Granted, early, early.Placed)
			}
		}
	}
	return nil
}

// Drained checks that no request is still waiting.
func Drained(requests []*Request) error {
	for _, r := range requests {
		if r.Left == Never {
			return Broken(RuleDrains, "%v is still waiting", r)
		}
	}
	return nil
}
