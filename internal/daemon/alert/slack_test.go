package alert

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/lockd/lockd/api/wire"
)

var oneSlack = Config{Slack: []string{"https://chat.example/hooks/T/B/secret"}}

// toldOf sums the deadlocks that the accepted messages' first lines tell of.
func toldOf(t *testing.T, requests []request) (total int) {
	for _, r := range requests {
		var count int
		if _, err := fmt.Sscanf(r.field(t, "text").(string), "*lockd: %d deadlock", &count); err != nil {
			t.Fatal(err)
		}
		if r.status == http.StatusOK {
			total += count
		}
	}
	return total
}

func TestSlackHearsOfNewsAtOnceAndOfRepeatsOnceAMinute(t *testing.T) {
	withRig(t, oneSlack, func(t *testing.T, r *rig) {
		r.start()
		r.deadlock("ledger/*")
		r.pass(10 * time.Second)
		r.deadlock("ledger/*")
		r.deadlock("ledger/*")
		r.pass(10 * time.Second)
		r.stuck("backup")
		r.pass(10 * time.Second)
		r.deadlock("ledger/*")
		var got strings.Builder
		for _, seen := range r.pass(time.Hour) {
			fmt.Fprintf(&got, "\n-- %v\n%s", seen.at, strings.ReplaceAll(seen.field(t, "text").(string), "```", "~~~"))
		}
		const want = `
-- 0s
*lockd: 1 deadlock*
<https://n1.example:7400/#/deadlocks/1|Deadlock 1> at 00:00:00 UTC (the first of its pattern)
~~~
refund lost to transfer in incident 1.
Cause: 'transfer' takes 'account/*' then 'ledger/*'.
Cure: Take them in one order.
~~~
-- 20s
*lockd: 2 deadlocks and 1 stuck holder*
<https://n1.example:7400/#/deadlocks/3|Deadlock 3> at 00:00:10 UTC (2 new of this pattern, 3 in all)
~~~
refund lost to transfer in incident 3.
Cause: 'transfer' takes 'account/*' then 'ledger/*'.
Cure: Take them in one order.
~~~
<https://n1.example:7400/#/graph|Stuck holder> at 00:00:20 UTC (1 report)
~~~
backup keeps 4 waiting.
~~~
-- 1m20s
*lockd: 1 deadlock*
<https://n1.example:7400/#/deadlocks/5|Deadlock 5> at 00:00:30 UTC (1 new of this pattern, 4 in all)
~~~
refund lost to transfer in incident 5.
Cause: 'transfer' takes 'account/*' then 'ledger/*'.
Cure: Take them in one order.
~~~`
		if got.String() != want {
			t.Errorf("got %s\n\nwant %s", &got, want)
		}
	})
}

func TestAThousandDeadlocksMakeAFewMessages(t *testing.T) {
	for patterns, most := range map[int]int{1: 2, 3: 3, 1000: digestBurst + 1} {
		withRig(t, oneSlack, func(t *testing.T, r *rig) {
			r.start()
			for i := range 1000 {
				r.deadlock(strconv.Itoa(i % patterns))
				r.pass(30 * time.Millisecond)
			}
			requests := r.pass(time.Hour)
			if told := toldOf(t, requests); len(requests) > most || told != 1000 || r.stats().Backlog != 0 {
				t.Errorf("%d patterns: %d messages told of %d deadlocks, with %+v", patterns, len(requests), told, r.stats())
			}
		})
	}
}

func TestDeadlocksHeldForAGroupOutliveTheTermAndAnOutage(t *testing.T) {
	withRig(t, oneSlack, func(t *testing.T, r *rig) {
		r.answer = func(w http.ResponseWriter, seen request) {
			if seen.at > 0 && seen.at < time.Hour {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}
		r.start()
		for i := range 100 {
			r.deadlock("p")
			if r.pass(10 * time.Second); i == 3 {
				r.start()
			}
		}
		if told := toldOf(t, r.pass(2*time.Hour)); told != 100 {
			t.Errorf("told of %d deadlocks", told)
		}
	})
}

func TestTextThatIsRefusedIsLeftOut(t *testing.T) {
	withRig(t, oneSlack, func(t *testing.T, r *rig) {
		r.answer = func(w http.ResponseWriter, seen request) {
			if strings.Contains(string(seen.body), "DROP TABLE") {
				w.WriteHeader(http.StatusForbidden)
			}
		}
		r.start()
		r.deadlock("DROP TABLE")
		r.pass(time.Minute)
		r.deadlock("p")
		requests := r.pass(time.Hour)
		if last := requests[len(requests)-1]; toldOf(t, requests) != 2 || !strings.Contains(string(last.body), "Cure:") {
			t.Errorf("told of %d deadlocks, lastly by %s", toldOf(t, requests), last.body)
		}
	})
}

func TestUsersTextStaysTextInSlack(t *testing.T) {
	nasty := rapid.SampledFrom([]string{"<!channel>", "<@U1>", "<https://a.example|b>", "```", "`", "*", "&amp;", "&", "\n", "\u202e", "\xff", "é", strings.Repeat("&", 300), strings.Repeat("界", 200)})
	text := rapid.Map(rapid.SliceOfN(nasty, 0, 8), func(parts []string) string { return "USER" + strings.Join(parts, "") })
	entity := regexp.MustCompile(`&(amp|lt|gt);`)
	rapid.Check(t, func(t *rapid.T) {
		d := &digest{byTopic: map[topic]*group{}}
		for i := range rapid.IntRange(1, 12).Draw(t, "patterns") {
			d.add(wire.Event{Deadlock: &wire.Incident{Pattern: strconv.Itoa(i), Summary: text.Draw(t, "summary"), Cause: text.Draw(t, "cause"), Cure: text.Draw(t, "cure")}})
			d.add(wire.Event{Stuck: &wire.Stuck{Name: text.Draw(t, "name"), Summary: text.Draw(t, "summary")}})
		}
		sent := slackText(d)
		parts := strings.Split(sent, "```")
		if len(sent) > 4000 || !utf8.ValidString(sent) || len(parts)%2 == 0 || len(parts) < 3 {
			t.Fatalf("%d bytes in %d parts: %q", len(sent), len(parts), sent)
		}
		for i, part := range parts {
			if i%2 == 0 && strings.Contains(part, "USER") {
				t.Fatalf("users' text is outside a code block: %q", part)
			}
			if i%2 == 1 && strings.ContainsAny(entity.ReplaceAllString(part, ""), "<>&`\u202e") {
				t.Fatalf("a control character is not escaped: %q", part)
			}
		}
	})
}
