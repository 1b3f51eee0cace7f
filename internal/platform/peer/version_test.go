package peer

import (
	"crypto/tls"
	"net"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestNodesUseTheHighestVersionThatBothSpeak(t *testing.T) {
	for _, test := range []struct {
		a, b versions
		want int
	}{
		{versions{2, 2}, versions{2, 3}, 2},
		{versions{2, 4}, versions{3, 5}, 4},
		{versions{2, 2}, versions{3, 4}, 0},
		{versions{2, 2}, versions{}, 0},
	} {
		there, err := test.a.common(test.b)
		back, _ := test.b.common(test.a)
		if there != test.want || back != test.want || (err != nil) != (test.want == 0) {
			t.Errorf("%+v: got %d and %d, %v", test, there, back, err)
		}
	}
}

func TestLaterReleaseIsLetInIfItSpeaksOurVersion(t *testing.T) {
	for oldest, admitted := range map[int]bool{spoken.Max: true, spoken.Max + 1: false} {
		n, later := newNode(t), newNode(t)
		conn, err := net.Dial("tcp", n.self.Addr.String())
		testenv.Check(t, err)
		s := later.track(conn)
		testenv.Check(t, later.secure(s, tls.Client), WriteMessage(s, map[string]any{
			"versions": versions{oldest, spoken.Max + 5}, "from": later.self, "kind": link, "status": Status{Cleared: true}, "invented_later": []int{1},
		}), ReadMessage(s, new(any)))
		if !admitted {
			testenv.Eventually(t, "the refusal names the step", func() bool { return strings.Contains(n.Refusal(), "upgrade them all") })
			continue
		}
		_, err = s.Write([]byte{0})
		testenv.Check(t, err)
		if got := n.link(later).Version(); got != spoken.Max {
			t.Errorf("the link has version %d", got)
		}
	}
}
