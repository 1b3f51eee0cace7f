package election

import (
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestStandingShowsEveryReasonUntilItIsCleared(t *testing.T) {
	n := found(t, 1)[0]
	n.unfit.set("b", "second")
	n.unfit.set("a", "first")
	testenv.Eventually(t, "both show", func() bool { return n.stands().Unfit == "first; second" })
	if n.unfit.set("a", "first") {
		t.Error("the same reason counted as a change")
	}
	n.unfit.set("a", "")
	testenv.Eventually(t, "one is left", func() bool { return n.stands().Unfit == "second" })
}
