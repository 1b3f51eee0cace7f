package alert

import (
	"bytes"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/core/history"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestBadSettingsAreNamedButNotShown(t *testing.T) {
	var many []string
	for i := range MaxReceivers + 1 {
		many = append(many, fmt.Sprintf("https://a.example/hush/%d", i))
	}
	for want, config := range map[string]Config{
		"webhook URL number 2 is not valid": {Webhooks: []string{"https://a.example", "a.example/hush"}},
		"slack URL number 1 is not valid":   {Slack: []string{"https://a.example/hush%zz"}},
		"URL number 1 is not valid":         {Webhooks: []string{"file:///hush"}},
		"bad labels":                        {Alertmanager: []string{"http://a.example/hush#my-label=x"}},
		"lockd keygen webhook":              {Secret: "whsec_hush!"},
		"dashboard's URL":                   {DashboardURL: "hush"},
		"negative":                          {GroupInterval: -1},
		"the limit is 64":                   {Webhooks: many},
	} {
		if got := fmt.Sprint(config.Validate()); !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("got %q, want it to say %q", got, want)
		}
	}
}

func TestOneReceiverHoweverItIsTyped(t *testing.T) {
	receivers, err := Config{
		Webhooks:     []string{"https://a.example/Hook", " HTTPS://A.example/Hook\r\n", "", "https://u:p@a.example/Hook", "https://a.example/hook"},
		Alertmanager: []string{"http://am:9093/sub", "http://am:9093/sub/", "http://am:9093/sub/api/v2/alerts", "http://am:9093/sub/#/alerts"},
	}.receivers()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range receivers {
		got = append(got, r.url)
	}
	if want := []string{"https://a.example/Hook", "https://a.example/hook", "http://am:9093/sub/api/v2/alerts"}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestFailuresAreExplainedWithoutTheURL(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "no route "+r.URL.String(), http.StatusNotFound)
	}))
	defer echo.Close()
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(new(bytes.Buffer), "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	closed := httptest.NewServer(nil)
	closed.Close()

	var logs bytes.Buffer
	node := &detector{log: history.New()}
	alerter := newAlerter(t, Config{
		Webhooks: []string{echo.URL + "/hush?hush", untrusted.URL + "/hush"},
		Slack:    []string{closed.URL + "/hush", strings.Replace(echo.URL, "http://", "https://u:hush@", 1)},
		Logger:   slog.New(slog.NewTextHandler(&logs, nil)),
	}, node)
	stop := run(alerter)
	node.deadlock("p")
	testenv.Eventually(t, "every receiver has failed and has a cursor", func() bool {
		return !slices.ContainsFunc(alerter.Stats(), func(s Stats) bool { return s.Failures == 0 || s.Backlog == 0 })
	})
	stop()

	stored, _ := node.log.MarshalBinary()
	lookup := describe(&url.Error{URL: "https://hush.example", Err: &net.DNSError{Name: "hush.example"}})
	shown := fmt.Sprint(logs.String(), alerter.Stats(), string(stored), lookup)
	if strings.Contains(shown, "hush") || strings.Contains(shown, "127.0.0.1") {
		t.Errorf("a URL shows in %s", shown)
	}
	for _, want := range []string{"404 Not Found", "certificate", "refused", "not https", "does not resolve"} {
		if !strings.Contains(shown, want) {
			t.Errorf("nothing says %q in %s", want, shown)
		}
	}
}
