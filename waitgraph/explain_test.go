package waitgraph

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/lockd/lockd/api/wire"
)

func incidentOf(s *stage) wire.Incident { return Analyze(&s.Cut).Verdicts[0].Incident }

// crossed is a transfer and a refund that take two keys in opposite orders.
func crossed(s *stage, id int) *stage {
	account, ledger := exclusive(fmt.Sprint("account/", id)), exclusive(fmt.Sprint("ledger/", id+1))
	return s.hold("transfer", account).hold("refund", ledger).wait("transfer", ledger).wait("refund", account)
}

func TestIncidentsExplainThemselves(t *testing.T) {
	vip := newStage()
	vip.actor("refund").Priority = 3
	for _, test := range []struct {
		stage *stage
		want  []string // parts of the summary, reason, cause and cure
	}{
		{crossed(newStage(), 7), []string{
			"`refund` (000001) holds `ledger/8` and waits for `account/7`; `transfer` (000000) holds `account/7` and waits for `ledger/8`.",
			"`refund` (000001) is the victim because it is the youngest",
			"takes them the other way round.",
			"Take them in one order, or in one request.",
		}},
		{crossed(vip, 7), []string{"", "lowest priority in the cycle (0, against 3", "", ""}},
		{newStage().ring("worker", 9), []string{
			"and so on, round a cycle of 9.", "", "`worker*` takes `key/worker*` and then another like it", "Sort the keys",
		}},
		{upgraders(2), []string{
			"holds `hot` shared and waits for `hot` exclusive", "", "`s*` takes `hot` shared and then asks for it exclusive.", "exclusive from the start",
		}},
		{newStage().pool(10, 10, 10), []string{
			"holds 1 permit of the pool `db` and waits for 1 more permit of the pool `db` (limit 10)", "",
			"`worker*` takes a permit of the pool `db` and then asks for more.", "all the permits you need in one request",
		}},
		{newStage().hold("alice", exclusive("key")).wait("bob", exclusive("key")).report("fixed", "alice", "bob", "row 5"), []string{
			"holds `row 5` in `fixed` and waits for `key`", "the only one in the cycle that can be ended", "`row *` in `fixed`", "Take every lockd lock before `row *` in `fixed`",
		}},
		{newStage().report("fixed-a", "x", "y", "row").report("fixed-b", "y", "x", "row"), []string{
			"`y` holds `row` in `fixed-a`", "There is no victim", "the other way round", "Each system sees only its own part",
		}},
	} {
		i := incidentOf(test.stage)
		for j, got := range []string{i.Summary, i.Reason, i.Cause, i.Cure} {
			if !strings.Contains(got, test.want[j]) || !strings.HasSuffix(got, ".") {
				t.Errorf("%q lacks %q", got, test.want[j])
			}
		}
	}
}

func TestAPatternIsAShape(t *testing.T) {
	refundFirst := newStage()
	refundFirst.actor("refund")
	twice := newStage()
	for i, name := range []string{"transfer", "refund", "transfer", "refund"} {
		keys := []string{"account/1", "ledger/1", "account/2", "ledger/2"}
		twice.actor(fmt.Sprint(i)).Name = name
		twice.hold(fmt.Sprint(i), exclusive(keys[i])).wait(fmt.Sprint(i), exclusive(keys[(i+1)%4]))
	}
	readers := newStage().hold("s0", shared("hot1")).hold("s1", shared("hot2")).wait("s0", exclusive("hot2")).wait("s1", exclusive("hot1"))
	upgrading := newStage().hold("s0", shared("hot1")).hold("s1", shared("hot1")).wait("s0", exclusive("hot1")).wait("s1", exclusive("hot1"))
	seen := map[string]bool{}
	for _, alike := range [][]*stage{
		{crossed(newStage(), 7), crossed(refundFirst, 123456), twice},
		{newStage().ring("worker", 2), newStage().ring("worker", 200)},
		{newStage().ring("viewer", 2)},
		{readers},
		{upgrading},
	} {
		first := incidentOf(alike[0])
		if seen[first.Pattern] {
			t.Errorf("%q has the pattern of another shape", first.Summary)
		}
		seen[first.Pattern] = true
		for _, s := range alike[1:] {
			if other := incidentOf(s); other.Pattern != first.Pattern || other.Cause != first.Cause {
				t.Errorf("%q and %q are not explained alike", first.Summary, other.Summary)
			}
		}
	}
}

func TestLeastRotationAgreesWithBruteForce(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	for range 5000 {
		hashes := make([]uint64, 1+rng.IntN(5))
		for i := range hashes {
			hashes[i] = rng.Uint64N(3)
		}
		hashes = slices.Repeat(hashes, 1+rng.IntN(3))
		rotated := func(by int) []uint64 { return slices.Concat(hashes[by:], hashes[:by]) }
		var s shape
		least, shortest := hashes, len(hashes)
		for i, hash := range hashes {
			s = append(s, shapeStep{hash: hash})
			least = slices.MinFunc([][]uint64{least, rotated(i)}, slices.Compare)
			if i > 0 && slices.Equal(hashes, rotated(i)) {
				shortest = min(shortest, i)
			}
		}
		if start, period := s.leastRotation(); !slices.Equal(rotated(start), least) || period != shortest {
			t.Fatalf("%v: got start %d and period %d", hashes, start, period)
		}
	}
}

func TestTextsAreBounded(t *testing.T) {
	s := newStage()
	text := func(i int) string { return strings.Repeat("é", 500) + string(rune('g'+i%20)) }
	for i := range 20 {
		s.hold(text(i), exclusive(text(i))).wait(text(i), exclusive(text(i+1)))
	}
	i := incidentOf(s)
	for _, got := range []string{i.Summary, i.Reason, i.Cause, i.Cure} {
		if !utf8.ValidString(got) || utf8.RuneCountInString(got) > 1300 {
			t.Errorf("%q is too long, or not UTF-8", got)
		}
	}
}
