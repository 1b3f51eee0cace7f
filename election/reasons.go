package election

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// reasons are the explanations behind one field of the Standing. Each part of
// the package keeps its own under a topic, so several can stand at once.
type reasons struct {
	changed *signal

	mu      sync.Mutex
	byTopic map[string]string
}

func newReasons(changed *signal) *reasons {
	return &reasons{changed: changed, byTopic: map[string]string{}}
}

// set replaces the reason for a topic, and an empty text clears it. It reports
// whether that changed anything, so that the caller can log each reason once.
func (r *reasons) set(topic, text string) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byTopic[topic] == text {
		return false
	}
	if text == "" {
		delete(r.byTopic, topic)
	} else {
		r.byTopic[topic] = text
	}
	r.changed.raise()
	return true
}

// String joins the reasons in the order of their topics. It is empty if none stands.
func (r *reasons) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var texts []string
	for _, topic := range slices.Sorted(maps.Keys(r.byTopic)) {
		texts = append(texts, r.byTopic[topic])
	}
	return strings.Join(texts, "; ")
}
