package election

import (
	"slices"
	"time"
)

const keptSamples = 5

// samples are the latest measurements of one duration.
type samples []time.Duration

func (s *samples) add(d time.Duration) {
	*s = append((*s)[max(0, len(*s)-keptSamples+1):], d)
}

// typical returns the median, which one hiccup does not move, or 0 if there are none.
func (s *samples) typical() time.Duration {
	if len(*s) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(*s))[(len(*s)-1)/2]
}
