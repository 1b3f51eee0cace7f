package deploy

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// container is what a runtime would start from the image, run here as a process.
type container struct {
	host  string // its name in DNS
	args  []string
	env   []string
	files map[string]string // mounted, by path

	http     string
	localize *strings.Replacer
}

// startContainers gives each container two loopback ports and a directory, and
// rewrites its addresses and paths to match. Nothing else is changed.
func startContainers(t *testing.T, all []*container) {
	var names, clusterPorts []string
	for i, c := range all {
		c.http = testenv.FreeAddr()
		clusterPorts = append(clusterPorts, testenv.FreeAddr())
		names = append(names, c.host+":7400", c.http, c.host+":7401", clusterPorts[i])
	}
	for i, c := range all {
		root := t.TempDir()
		for path, content := range c.files {
			write(t, root, path, content)
		}
		c.localize = strings.NewReplacer(append([]string{
			"0.0.0.0:7400", c.http, "0.0.0.0:7401", clusterPorts[i], "/var/lib/", root + "/var/lib/", "/etc/", root + "/etc/",
		}, names...)...)
		background(t, c.exec(t, c.args...))
	}
}

// exec prepares a run of lockd in the container's environment.
func (c *container) exec(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.Command(proctest.Binary(t))
	for _, arg := range args {
		cmd.Args = append(cmd.Args, c.localize.Replace(arg))
	}
	image := regexp.MustCompile(`LOCKD_\w+=\S+`).FindAllString(read(t, "Dockerfile"), -1)
	for _, variable := range append(image, c.env...) {
		cmd.Env = append(cmd.Env, c.localize.Replace(variable))
	}
	for _, addr := range regexp.MustCompile(`[\w.-]+:740[01]\b`).FindAllString(strings.Join(append(cmd.Args, cmd.Env...), " "), -1) {
		if !strings.HasPrefix(addr, "127.0.0.1:") {
			t.Fatalf("%s is the address of no container", addr)
		}
	}
	return cmd
}

// checkCluster wants one cluster of all the containers, which needs tokens and
// in which a lock taken on the first is busy on the last.
func checkCluster(t *testing.T, all []*container, scheme, clientToken string) {
	for _, c := range all {
		base := scheme + "://" + c.http
		awaitOK(t, base+"/readyz", "")
		testenv.Eventually(t, c.host+" sees every node active and voting", func() bool {
			var cluster wire.Cluster
			_, body := call("GET", base+"/v1/cluster", clientToken, "")
			testenv.Check(t, json.Unmarshal([]byte(body), &cluster))
			for _, node := range cluster.Nodes {
				if node.State != "active" || !node.Voter {
					return false
				}
			}
			return len(cluster.Nodes) == len(all)
		})
		if status, _ := call("GET", base+"/v1/locks", "", ""); status != http.StatusUnauthorized {
			t.Errorf("%s answers %d without a token", c.host, status)
		}
	}
	for _, step := range []struct {
		on   *container
		body string
		want int
	}{{all[0], `{"key": "k", "ttl": "5m"}`, http.StatusOK}, {all[len(all)-1], `{"key": "k", "wait": "0s"}`, http.StatusLocked}} {
		if status, body := call("POST", scheme+"://"+step.on.http+"/v1/acquire", clientToken, step.body); status != step.want {
			t.Errorf("%s answers %d %s, want %d", step.on.host, status, body, step.want)
		}
	}
}
