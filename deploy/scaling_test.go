package deploy

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// release is the chart's pods through its upgrades. They keep their volumes and secrets.
type release struct {
	*testing.T
	network network
	secrets map[string]manifest
	running []*container
	held    []string // a key from each pod that has run
}

// plan returns the pods for some replicas, and the Job's.
func (r *release) plan(replicas int) (nodes []*container, job *container) {
	objects := render(r.T, fmt.Sprint("--set=shrink=true,shutdownDelaySeconds=0,existingSecret=mine,tlsSecret=cert,replicas=", replicas))
	objects["Secret/mine"], objects["Secret/cert"] = r.secrets["mine"], r.secrets["cert"]
	return pods(objects, objects["StatefulSet/shop-lockd"]), pods(objects, objects["Job/shop-lockd-shrink"])[0]
}

func (r *release) token() string { return r.secrets["mine"].Data["app-token"] }

// scale does what Helm and the controller would: it runs the Job, deletes or adds pods,
// all at once, and then restarts the others with their new arguments.
func (r *release) scale(replicas int) {
	nodes, job := r.plan(replicas)
	kept := min(replicas, len(r.running))
	if kept < len(r.running) {
		r.network.prepare(r.T, job)
		output(r.T, job.exec(r.T, job.args...))
		// Again, as after an upgrade that failed. It refuses until the view has changed.
		testenv.Eventually(r, "the Job succeeds again", func() bool { return job.exec(r.T, job.args...).Run() == nil })
	}
	stopContainers(r.T, r.running[kept:]...)
	r.network.start(r.T, nodes[kept:]...)
	r.running = append(r.running[:kept], nodes[kept:]...)
	awaitCluster(r.T, r.running, "https", r.token())
	for i := kept - 1; i >= 0; i-- {
		stopContainers(r.T, r.running[i])
		r.running[i] = nodes[i]
		r.network.start(r.T, nodes[i])
		awaitCluster(r.T, r.running, "https", r.token())
	}
	for _, key := range r.held {
		r.acquire(r.running[replicas-1], key, http.StatusLocked)
	}
	for _, pod := range r.running { // which also shows that there is no grace period
		r.held = append(r.held, fmt.Sprint("key-", len(r.held)))
		r.acquire(pod, r.held[len(r.held)-1], http.StatusOK)
	}
}

func (r *release) acquire(pod *container, key string, want int) {
	r.Helper()
	if status, body := call("POST", "https://"+pod.http+"/v1/acquire", r.token(), `{"key": "`+key+`", "wait": "0s", "ttl": "1h"}`); status != want {
		r.Fatalf("with %d pods, %s answers %d %s for %s, want %d", len(r.running), pod.host, status, body, key, want)
	}
}

func TestScalingDownAndUpKeepsTheMajorityAndTheLocks(t *testing.T) {
	t.Parallel()
	certificate, err := testenv.NewCertificate()
	testenv.Check(t, err)
	r := &release{T: t, secrets: map[string]manifest{
		"mine": render(t)["Secret/shop-lockd"],
		"cert": {Data: map[string]string{"tls.crt": string(certificate.Cert), "tls.key": string(certificate.Key)}},
	}}
	nodes, job := r.plan(5)
	r.network = newNetwork(t, append(nodes, job))
	r.scale(5)
	r.scale(3)

	r.network.prepare(t, job)
	refused(t, job.exec(t, append(job.args[:3:3], "--keep=shop-lockd-0,shop-lokcd-1", job.args[len(job.args)-2], job.args[len(job.args)-1])...), "shop-lokcd-1")

	r.scale(1)
	r.scale(3)
	for _, pod := range r.running[1:] {
		if aside, _ := filepath.Glob(r.network[pod.host].root + "/var/lib/lockd/data/set-aside-*"); len(aside) != 1 {
			t.Errorf("%s has set aside %v, want the removed node's files", pod.host, aside)
		}
	}
}
