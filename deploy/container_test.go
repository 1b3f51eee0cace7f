package deploy

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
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
	process  *exec.Cmd
}

// network gives each host two loopback ports and a directory, and keeps them for the
// next container of that name.
type network map[string]place

type place struct{ http, cluster, root string }

func newNetwork(t *testing.T, all []*container) network {
	n := network{}
	for _, c := range all {
		n[c.host] = place{testenv.FreeAddr(), testenv.FreeAddr(), t.TempDir()}
	}
	return n
}

// prepare mounts a container's files, and has its addresses and paths rewritten to
// match its place. Nothing else is changed.
func (n network) prepare(t *testing.T, c *container) {
	own := n[c.host]
	for path, content := range c.files {
		write(t, own.root, path, content)
	}
	pairs := []string{"0.0.0.0:7400", own.http, "0.0.0.0:7401", own.cluster, "/var/lib/", own.root + "/var/lib/", "/etc/", own.root + "/etc/"}
	for host, p := range n {
		pairs = append(pairs, host+":7400", p.http, host+":7401", p.cluster)
	}
	c.http, c.localize = own.http, strings.NewReplacer(pairs...)
}

func (n network) start(t *testing.T, all ...*container) {
	for _, c := range all {
		n.prepare(t, c)
		c.process = c.exec(t, c.args...)
		background(t, c.process)
	}
}

func startContainers(t *testing.T, all []*container) { newNetwork(t, all).start(t, all...) }

// stopContainers sends them all TERM at once, and waits for their clean ends.
func stopContainers(t *testing.T, all ...*container) {
	for _, c := range all {
		testenv.Check(t, c.process.Process.Signal(syscall.SIGTERM))
	}
	for _, c := range all {
		testenv.Check(t, c.process.Wait())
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

// awaitCluster wants one cluster of just these containers, which needs tokens.
func awaitCluster(t *testing.T, all []*container, scheme, clientToken string) {
	for _, c := range all {
		base := scheme + "://" + c.http
		awaitOK(t, base+"/readyz", "")
		testenv.Eventually(t, c.host+" sees every node active and voting", func() bool {
			var cluster wire.Cluster
			_, body := call("GET", base+"/v1/cluster", clientToken, "")
			if json.Unmarshal([]byte(body), &cluster) != nil {
				return false
			}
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
}

// checkCluster also wants a lock taken on the first to be busy on the last.
func checkCluster(t *testing.T, all []*container, scheme, clientToken string) {
	awaitCluster(t, all, scheme, clientToken)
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
