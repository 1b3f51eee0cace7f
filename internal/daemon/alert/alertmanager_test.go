package alert

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func startAlertmanager(t *testing.T) (base string) {
	program := testenv.Program(t, "prometheus-alertmanager", "alertmanager")
	dir, addr := t.TempDir(), testenv.FreeAddr()
	config := filepath.Join(dir, "alertmanager.yml")
	if err := os.WriteFile(config, []byte("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	testenv.Background(t, exec.Command(program, "--config.file="+config, "--storage.path="+dir, "--web.listen-address="+addr, "--cluster.listen-address="))
	testenv.Eventually(t, "Alertmanager answers", func() bool { return firing("http://"+addr) != nil })
	return "http://" + addr
}

// firing returns Alertmanager's active alerts by pattern or holder, or nil.
func firing(base string) map[string]postableAlert {
	response, err := http.Get(base + alertsPath)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	var alerts []postableAlert
	if json.NewDecoder(response.Body).Decode(&alerts) != nil {
		return nil
	}
	byTopic := map[string]postableAlert{}
	for _, alert := range alerts {
		byTopic[alert.Labels["pattern"]+alert.Labels["holder"]] = alert
	}
	return byTopic
}

func TestARealAlertmanagerShowsOneAlertPerPattern(t *testing.T) {
	base, node := startAlertmanager(t), &detector{log: history.New()}
	alerter := newAlerter(t, Config{Alertmanager: []string{base + "#cluster=prod%20eu&severity=critical"}, GroupInterval: 200 * time.Millisecond}, node)
	defer run(alerter)()
	for i := range 1000 {
		node.deadlock("p" + strconv.Itoa(i%2))
	}
	node.deadlock("ahead", func(i *wire.Incident) { i.Time, i.Summary = wire.At(time.Now().Add(time.Hour)), "{{ .x }}\x00\xff" })
	node.stuck("")
	testenv.Eventually(t, "all is delivered", func() bool { return alerter.Stats()[0].Delivered == 1002 })

	alerts := firing(base)
	if len(alerts) != 4 || alerter.Stats()[0].Failures != 0 {
		t.Fatalf("Alertmanager has %+v, after %+v", alerts, alerter.Stats())
	}
	p1 := alerts["p1"]
	for got, want := range map[string]string{
		p1.Labels["alertname"]:                 "LockdDeadlock",
		p1.Labels["cluster"]:                   "prod eu",
		p1.Labels["severity"]:                  "critical",
		p1.Annotations["count"]:                "500",
		p1.Annotations["description"]:          "`transfer` takes `account/*` then `p1`. Take them in one order.",
		p1.GeneratorURL:                        "https://n1.example:7400/#/deadlocks/1000",
		alerts["ahead"].Annotations["summary"]: `{{ .x }}\x00\xff`,
		alerts["unnamed"].Labels["alertname"]:  "LockdStuckHolder",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	node.setStuck()
	testenv.Eventually(t, "only the stuck holder's alert is resolved", func() bool {
		alerts := firing(base)
		return len(alerts) == 3 && alerts["unnamed"].Labels == nil
	})
}

func TestPatternsPastTheLimitAreCountedInOneAlert(t *testing.T) {
	d := &digest{byTopic: map[topic]*group{}, now: time.Now()}
	for i := range maxGroups + 7 {
		d.add(wire.Event{Deadlock: &wire.Incident{Pattern: strconv.Itoa(i)}})
	}
	var alerts []postableAlert
	if err := json.Unmarshal(new(receiver).alertmanagerMessage(d).body, &alerts); err != nil {
		t.Fatal(err)
	}
	if last := alerts[len(alerts)-1]; len(alerts) != maxGroups+1 || last.Annotations["summary"] != "7 more events of too many patterns to list" {
		t.Errorf("%d alerts, the last being %+v", len(alerts), last)
	}
}
