package deploy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

const (
	chart = "helm/lockd"
	// everyOption leaves out only the PodMonitor, whose kind a bare cluster lacks.
	everyOption = `{replicas: 5, existingSecret: mine, tlsSecret: cert, requireSeparateMachines: true,
  config: {stuck-after: 2m}, envFrom: [{secretRef: {name: alerts}}], imagePullSecrets: [{name: pull}],
  storage: {className: fast}, nodeSelector: {disk: ssd}, tolerations: [{operator: Exists}], podAnnotations: {a: b},
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}],
  service: {type: NodePort, annotations: {a: b}}}`
)

// helm prepares a run that knows of no cluster but the one in its arguments.
func helm(t *testing.T, args ...string) *exec.Cmd {
	cmd := tool(t, "helm", args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return cmd
}

func TestHelmLintsTheChartAndRefusesBadValues(t *testing.T) {
	output(t, helm(t, "lint", "--strict", chart))
	output(t, helm(t, "lint", "--strict", chart, "--set=podMonitor.enabled=true", "--values="+write(t, t.TempDir(), "values.yaml", everyOption)))
	refused(t, helm(t, "template", chart, "--set=replicas=2"), "replicas")
	refused(t, helm(t, "template", chart, "--set=replicaCount=3"), "replicaCount")
}

// kube is a real API server, with no controllers and no machines.
type kube struct{ url, token, config string }

func startKube(t *testing.T) kube {
	testenv.Program(t, "helm")
	apiserver, dir := testenv.Program(t, "kube-apiserver"), t.TempDir()
	store, peers, addr := "http://"+testenv.FreeAddr(), "http://"+testenv.FreeAddr(), testenv.FreeAddr()
	background(t, tool(t, "etcd", "--data-dir="+filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+store, "--advertise-client-urls="+store,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers))

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Check(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	testenv.Check(t, err)
	keyFile := write(t, dir, "accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
	k := kube{url: "https://" + addr, token: rand.Text()}
	host, port, _ := net.SplitHostPort(addr)
	background(t, exec.Command(apiserver, "--etcd-servers="+store, "--cert-dir="+dir,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port, "--endpoint-reconciler-type=none",
		"--token-auth-file="+write(t, dir, "tokens.csv", k.token+",test,1,system:masters\n"),
		"--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile, "--service-account-issuer="+k.url,
		"--service-cluster-ip-range=10.0.0.0/24", "--disable-admission-plugins=ServiceAccount"))
	k.config = write(t, dir, "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
  contexts: [{name: test, context: {cluster: test, user: test, namespace: locks}}],
  clusters: [{name: test, cluster: {server: %q, certificate-authority: apiserver.crt}}],
  users: [{name: test, user: {token: %q}}]}`, k.url, k.token))
	awaitOK(t, k.url+"/readyz", k.token)
	return k
}

func (k kube) get(t *testing.T, path string, object any) {
	t.Helper()
	status, body := call("GET", k.url+path, k.token, "")
	if status != http.StatusOK {
		t.Fatalf("%s: %d %s", path, status, body)
	}
	testenv.Check(t, json.Unmarshal([]byte(body), object))
}

// firstPod asks for the pod that a StatefulSet's controller would. Only then are
// the template's volumes and security really checked.
func (k kube) firstPod(t *testing.T, name string, edit func(spec map[string]any)) (int, string) {
	var set struct {
		Spec struct {
			Template             struct{ Spec map[string]any }
			VolumeClaimTemplates []struct{ Metadata struct{ Name string } }
		}
	}
	k.get(t, "/apis/apps/v1/namespaces/locks/statefulsets/"+name, &set)
	spec := set.Spec.Template.Spec
	for _, claim := range set.Spec.VolumeClaimTemplates {
		spec["volumes"] = append(spec["volumes"].([]any), map[string]any{"name": claim.Metadata.Name, "persistentVolumeClaim": map[string]any{"claimName": "claim"}})
	}
	edit(spec)
	pod, err := json.Marshal(map[string]any{"metadata": map[string]any{"name": name + "-0"}, "spec": spec})
	testenv.Check(t, err)
	return call("POST", k.url+"/api/v1/namespaces/locks/pods?dryRun=All", k.token, string(pod))
}

// checkScalingDown lowers replicas from 5. Nothing runs the Job here, so no pod may go.
func (k kube) checkScalingDown(t *testing.T) {
	const job = "/apis/batch/v1/namespaces/locks/jobs/lockd-shrink"
	background(t, helm(t, "upgrade", "lockd", chart, "--kubeconfig="+k.config, "--set=replicas=3"))
	awaitOK(t, k.url+job, k.token)
	var object struct {
		Metadata struct{ Annotations map[string]string }
		Spec     struct {
			Replicas int
			Template struct{ Spec json.RawMessage }
		}
	}
	k.get(t, "/apis/apps/v1/namespaces/locks/statefulsets/lockd", &object)
	if object.Spec.Replicas != 5 {
		t.Errorf("there are %d replicas before the Job has run", object.Spec.Replicas)
	}
	k.get(t, job, &object)
	if hook := object.Metadata.Annotations["helm.sh/hook"]; hook != "pre-upgrade" {
		t.Errorf("the Job is the hook %q, so the upgrade does not wait for it", hook)
	}
	pod := fmt.Sprintf(`{"metadata": {"name": "shrink"}, "spec": %s}`, object.Spec.Template.Spec)
	if status, body := call("POST", k.url+"/api/v1/namespaces/locks/pods?dryRun=All", k.token, pod); status != http.StatusCreated {
		t.Errorf("the Job's pod is refused: %s", body)
	}
}

func TestARealAPIServerTakesTheChartUnderTheRestrictedPolicy(t *testing.T) {
	t.Parallel()
	k := startKube(t)
	if status, body := call("POST", k.url+"/api/v1/namespaces", k.token,
		`{"metadata": {"name": "locks", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`); status != http.StatusCreated {
		t.Fatal(status, body)
	}
	install := func(release, values string) {
		output(t, helm(t, "upgrade", "--install", release, chart, "--kubeconfig="+k.config, "--values="+write(t, t.TempDir(), "values.yaml", values)))
		if status, body := k.firstPod(t, release, func(map[string]any) {}); status != http.StatusCreated {
			t.Errorf("%s: the pod is refused: %s", release, body)
		}
	}
	tokens := func() string {
		var secret struct{ Data map[string]string }
		k.get(t, "/api/v1/namespaces/locks/secrets/lockd", &secret)
		return fmt.Sprint(secret.Data)
	}

	install("lockd", "{}")
	drawn := tokens()
	install("lockd", "replicas: 5")
	if tokens() != drawn || !strings.Contains(drawn, "cluster.secret") {
		t.Error("an upgrade drew new secrets, which would split the cluster")
	}
	k.get(t, "/apis/policy/v1/namespaces/locks/poddisruptionbudgets/lockd", new(any))
	if strings.Contains(output(t, helm(t, "get", "hooks", "lockd", "--kubeconfig="+k.config)), "shrink") {
		t.Error("scaling up has a Job that shrinks")
	}
	k.checkScalingDown(t)
	install("lockd-full", everyOption)
	install("lockd-single", "replicas: 1")
	if status, _ := k.firstPod(t, "lockd", func(spec map[string]any) { delete(spec, "securityContext") }); status != http.StatusForbidden {
		t.Errorf("the policy is not in force: a pod that may run as root got %d", status)
	}
}
