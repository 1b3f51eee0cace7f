package deploy

import (
	"encoding/json"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

type composeService struct {
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Type, Source string }
}

func composeConfig(t *testing.T, envFile string) *exec.Cmd {
	cmd := tool(t, "docker-compose", "--file=compose/compose.yaml", "--env-file="+envFile, "config", "--format=json")
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return cmd
}

// composeServices runs a copy of init.sh, and has Compose resolve the file.
func composeServices(t *testing.T) (services map[string]composeService, secret func(name string) string) {
	dir := t.TempDir()
	output(t, tool(t, "sh", write(t, dir, "init.sh", read(t, "compose/init.sh"))))
	envFile := filepath.Join(dir, ".env")
	var project struct{ Services map[string]composeService }
	testenv.Check(t, json.Unmarshal([]byte(output(t, composeConfig(t, envFile))), &project))
	return project.Services, func(name string) string {
		return regexp.MustCompile(name + `=(.+)`).FindStringSubmatch(read(t, envFile))[1]
	}
}

func TestComposeNeedsSecretsAndPublishesOnLoopbackOnly(t *testing.T) {
	refused(t, composeConfig(t, write(t, t.TempDir(), "empty", "")), "run ./init.sh first")
	services, _ := composeServices(t)
	for name, service := range services {
		if len(service.Ports) != 1 || service.Ports[0].HostIP != "127.0.0.1" {
			t.Errorf("%s publishes %+v", name, service.Ports)
		}
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestComposesNodesFormAClusterThatItsPrometheusScrapes(t *testing.T) {
	t.Parallel()
	prometheus := testenv.Program(t, "prometheus")
	services, secret := composeServices(t)
	receiver := httptest.NewServer(nil) // a receiver's metrics exist only once there is one
	defer receiver.Close()
	var nodes []*container
	for name, service := range services {
		if service.Environment["LOCKD_JOIN"] == "" {
			continue
		}
		node := &container{host: name, args: service.Command, env: []string{"LOCKD_WEBHOOK=" + receiver.URL}}
		for variable, value := range service.Environment {
			node.env = append(node.env, variable+"="+value)
		}
		nodes = append(nodes, node)
	}
	startContainers(t, nodes)
	checkCluster(t, nodes, "http", secret("APP_TOKEN"))
	first := nodes[0]
	output(t, first.exec(t, append(services[first.host].Healthcheck.Test[2:], "--addr=http://"+first.http)...))

	dir, addr := t.TempDir(), testenv.FreeAddr()
	config := first.localize.Replace(strings.NewReplacer(
		"/etc/prometheus/rules.yml", write(t, dir, "rules.yml", read(t, rulesFile)),
		"/run/secrets/monitor-token", write(t, dir, "token", secret("MONITOR_TOKEN")),
		"15s", "1s",
	).Replace(read(t, "compose/prometheus.yml")))
	background(t, exec.Command(prometheus, "--config.file="+write(t, dir, "prometheus.yml", config), "--storage.tsdb.path="+dir+"/data", "--web.listen-address="+addr))
	found := func(query string) bool {
		_, body := call("GET", "http://"+addr+"/api/v1/query?query="+url.QueryEscape(query), "", "")
		return strings.Contains(body, `"value"`)
	}
	testenv.Eventually(t, "Prometheus has scraped three ready nodes", func() bool { return found(`sum(lockd_ready{job="lockd"}) == 3`) })

	named := read(t, rulesFile) + read(t, dashboardFile) + read(t, "../docs/alerts.md") + read(t, "../docs/operations.md")
	for _, metric := range regexp.MustCompile(`\b(lockd|process)_[a-z_]+\b`).FindAllString(named, -1) {
		// A scrape that times out hides its node's metrics until the next.
		testenv.Eventually(t, "there is a metric "+metric, func() bool { return found(metric + " or " + metric + "_count") })
	}
	if found("lockd_no_such_metric") {
		t.Error("the search for metrics finds anything")
	}
}
