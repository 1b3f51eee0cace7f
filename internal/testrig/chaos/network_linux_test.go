package chaos

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

const isolatedVariable = "CHAOS_ISOLATED"

// isolate runs the test again in a process with a network namespace of its own,
// and returns true in that one. The clients and the bridge live there, so
// nothing touches the machine's network or its firewall.
func isolate(t *testing.T) bool {
	t.Helper()
	if os.Getenv(isolatedVariable) != "" {
		run(t, nil, "link set lo up\nlink add name hub type bridge\naddress add 10.74.0.100/24 dev hub\nlink set hub up\n", "ip", "-batch", "-")
		return true
	}
	if testing.Short() {
		t.Skip("takes longer than -short allows")
	}
	for _, program := range []string{"ip", "nft", "nsenter", "openssl"} {
		testenv.Program(t, program)
	}
	trial := inNewNamespace("nft", "add", "table", "inet", "trial")
	if err := trial.Run(); err != nil {
		testenv.Need(t, fmt.Errorf("network namespaces and nftables need root: %w", err))
	}
	proctest.Binary(t) // while modules can still be downloaded
	child := inNewNamespace(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-chaos.for="+chaosFor.String())
	child.Env = append(os.Environ(), isolatedVariable+"=1")
	child.Stdout, child.Stderr = t.Output(), t.Output()
	if err := child.Run(); err != nil {
		t.Error(err)
	}
	return false
}

func inNewNamespace(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = proctest.DieWithParent()
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	return cmd
}

// run runs a command, on a node's host unless that is nil, and returns its output.
func run(t *testing.T, on *proctest.Node, input string, command ...string) string {
	t.Helper()
	if on != nil {
		command = slices.Concat(on.Wrapper, command)
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%v: %v: %s", command, err, failure.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func hostOf(n *proctest.Node) string { return strings.TrimSuffix(n.Cluster, ":7401") }

// hosts counts the hosts made so far. None takes an earlier one's address, which
// the bridge's side may still have in its neighbour table.
var hosts int

// newHost gives a node a namespace on the bridge, which lasts until the test ends.
func newHost(t *testing.T, n *proctest.Node) {
	keeper := inNewNamespace("sleep", "infinity")
	testenv.Background(t, keeper)
	hosts++
	pid, ip := keeper.Process.Pid, fmt.Sprint("10.74.0.", hosts)
	n.HTTP, n.Cluster, n.Wrapper = ip+":7400", ip+":7401", []string{"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", pid)}
	run(t, nil, fmt.Sprintf("link add name port%d type veth peer name eth0 netns %d\nlink set port%[1]d master hub up\n", hosts, pid), "ip", "-batch", "-")
	run(t, n, "link set lo up\naddress add "+ip+"/24 dev eth0\nlink set eth0 up\n", "ip", "-batch", "-")
	addFirewall(t, n)
}

func addFirewall(t *testing.T, n *proctest.Node) {
	run(t, n, "add table inet chaos\nadd chain inet chaos input { type filter hook input priority 0; }\n", "nft", "-f", "-")
}

// deafen makes each of the nodes drop what the others send it.
func deafen(t *testing.T, nodes, others []*proctest.Node) {
	var rules strings.Builder
	for _, other := range others {
		fmt.Fprintf(&rules, "add rule inet chaos input ip saddr %s drop\n", hostOf(other))
	}
	for _, n := range nodes {
		run(t, n, rules.String(), "nft", "-f", "-")
	}
}

func heal(t *testing.T, nodes []*proctest.Node) {
	for _, n := range nodes {
		run(t, n, "flush chain inet chaos input\n", "nft", "-f", "-")
	}
}

// startFromManual types the set-up in docs/operations.md, and returns the cluster
// that results, to be called as an application would: with the token "app".
func startFromManual(t *testing.T) *proctest.Cluster {
	site := proctest.NewSite(t)
	site.Follow("Set up a cluster")
	site.Run(fmt.Sprintf("ip link add clients type veth peer name site netns %d && ip link set clients master lan up", os.Getpid()))
	run(t, nil, "address add 10.0.0.8/24 dev site\nlink set site up\n", "ip", "-batch", "-")
	certificate := site.Run("cat etc/tls.crt")
	return proctest.Start(t, proctest.Options{
		Size: 3, CA: certificate, Token: strings.Fields(site.Run("grep '^app ' etc/tokens.txt"))[2],
		// Only the site can resolve the names, so the clients dial addresses.
		TLS:   &tls.Config{RootCAs: trust(certificate), ServerName: "n1.lockd.example"},
		Place: func(_ int, n *proctest.Node) { site.TakeOver(n); addFirewall(t, n) },
	})
}

func trust(certificate string) *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certificate))
	return roots
}

// startSecured starts a cluster on hosts of its own, with the secrets and the
// settings that docs/operations.md gives it, and ends its first grace period.
func startSecured(t *testing.T, binary string, size int) *proctest.Cluster {
	etc := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(etc, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	var names []string
	for i := range size {
		names = append(names, fmt.Sprint("IP:10.74.0.", hosts+i+1))
	}
	key := filepath.Join(etc, "tls.key")
	certificate := run(t, nil, "", "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
		"-subj", "/CN=lockd", "-addext", "subjectAltName="+strings.Join(names, ","), "-keyout", key)
	token := run(t, nil, "", binary, "keygen", "token", "app", "--role", "operator")
	config := write("lockd.yaml", fmt.Sprintf("cluster-secret-file: %s\ntokens-file: %s\ntls-cert: %s\ntls-key: %s\n",
		write("cluster.secret", run(t, nil, "", binary, "keygen", "cluster")), write("tokens.txt", token), write("tls.crt", certificate), key))
	c := proctest.Start(t, proctest.Options{
		Binary: binary, Size: size, CA: certificate, Token: strings.Fields(token)[2], TLS: &tls.Config{RootCAs: trust(certificate)},
		Args:  []string{"--config", config, "--http", "0.0.0.0:7400", "--cluster", "0.0.0.0:7401", "--shutdown-delay", "0"},
		Place: func(_ int, n *proctest.Node) { newHost(t, n) },
	})
	testenv.Eventually(t, "a leader ends the grace period", func() bool {
		return c.Nodes[0].Call(t.Context(), "POST", "/v1/cluster/end-grace", nil, nil) == nil
	})
	return c
}
