package deploy

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

const (
	rulesFile     = "prometheus/rules.yml"
	dashboardFile = "grafana/lockd.json"
)

func TestEveryRuleFiresInItsScenarioAndNoOther(t *testing.T) {
	output(t, tool(t, "promtool", "check", "rules", rulesFile))
	output(t, tool(t, "promtool", "test", "rules", "prometheus/rules_test.yml"))
	scenarios := read(t, "prometheus/rules_test.yml")
	for _, rule := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, rulesFile), -1) {
		if !strings.Contains(scenarios, `"`+rule[1]+`"`) {
			t.Errorf("no scenario raises %s", rule[1])
		}
	}
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	testenv.Check(t, json.Unmarshal([]byte(read(t, dashboardFile)), &dashboard))
	rules := "groups:\n- name: panels\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel%d:query%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	if report := output(t, tool(t, "promtool", "check", "rules", write(t, t.TempDir(), "rules.yml", rules))); strings.Contains(report, " 0 rules") {
		t.Error("the dashboard has no queries")
	}
}
