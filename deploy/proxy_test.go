package deploy

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// proxies run a program on settings, which are a file's part as it is shipped.
var proxies = map[string]func(t *testing.T, settings string){
	"nginx/lockd.conf": startNginx,
	"haproxy/lockd.cfg": func(t *testing.T, settings string) {
		background(t, exec.Command(testenv.Program(t, "haproxy", "/usr/sbin/haproxy"), "-db", "-f", write(t, t.TempDir(), "haproxy.cfg", "global\n maxconn 100\n"+settings)))
	},
}

func startNginx(t *testing.T, settings string) {
	dir := t.TempDir()
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		settings += fmt.Sprintf("\n%s_temp_path %s;", kind, dir)
	}
	whole := "daemon off; master_process off; pid nginx.pid; error_log stderr; events {} http { access_log off;\n" + settings + "}"
	background(t, exec.Command(testenv.Program(t, "nginx", "/usr/sbin/nginx"), "-e", "stderr", "-p", dir, "-c", write(t, dir, "nginx.conf", whole)))
}

// lockd prepares a run of the command that takes no setting from the environment.
func lockd(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.Command(proctest.Binary(t), args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	return cmd
}

const shutdownDelay = 7 * time.Second

// front is a proxy, and the three nodes behind it.
type front struct {
	*testing.T
	url, certificate string
	nodes            []*exec.Cmd
	urls             []string
}

// startFront changes only the addresses and the paths in a shipped file.
func startFront(t *testing.T, file string) *front {
	dir, addr := t.TempDir(), testenv.FreeAddr()
	f := &front{T: t, url: "https://" + addr, certificate: dir + "/nodes.crt"}
	output(t, tool(t, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=lockd",
		"-addext", "subjectAltName=DNS:*.lockd.example,IP:127.0.0.1", "-keyout", dir+"/proxy.key", "-out", f.certificate))
	write(t, dir, "proxy.crt", read(t, f.certificate))
	write(t, dir, "proxy.pem", read(t, f.certificate)+read(t, dir+"/proxy.key"))
	pairs := []string{" 443 ", " " + addr + " ", " :443 ", " " + addr + " ", "/etc/nginx/lockd", dir, "/etc/haproxy/lockd", dir}
	join := []string{testenv.FreeAddr(), testenv.FreeAddr(), testenv.FreeAddr()}
	for i, cluster := range join {
		name, port := fmt.Sprint("n", i+1), testenv.FreeAddr()
		node := lockd(t, "serve", "--name", name, "--data-dir", dir+"/"+name, "--http", port, "--cluster", cluster, "--join", strings.Join(join, ","),
			"--bootstrap-expect=3", "--tls-cert", f.certificate, "--tls-key", dir+"/proxy.key", "--shutdown-delay", shutdownDelay.String(), "--stuck-after=100ms")
		background(t, node)
		f.nodes, f.urls, pairs = append(f.nodes, node), append(f.urls, "https://"+port), append(pairs, name+".lockd.example:7400", port)
	}
	for _, url := range f.urls {
		awaitOK(t, url+"/readyz", "")
	}
	proxies[file](t, strings.NewReplacer(pairs...).Replace(read(t, file)))
	awaitOK(t, f.url+"/readyz", "")
	return f
}

func (f *front) run(args ...string) *exec.Cmd {
	return lockd(f.T, append([]string{"run", "--addr", f.url, "--ca-cert", f.certificate}, args...)...)
}

// begin makes a call whose answer may be long in coming, or in ending.
func (f *front) begin(ctx context.Context, method, path, body string) <-chan string {
	lines := make(chan string, 100)
	request, err := http.NewRequestWithContext(ctx, method, f.url+path, strings.NewReader(body))
	testenv.Check(f, err)
	go func() {
		defer close(lines)
		response, err := prober.Do(request)
		if err != nil {
			return
		}
		defer response.Body.Close()
		for scanner := bufio.NewScanner(response.Body); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	return lines
}

func (f *front) awaitLine(lines <-chan string, want string) {
	f.Helper()
	for line := range lines {
		if strings.Contains(line, want) {
			return
		}
	}
	f.Fatalf("the answer ended without %q", want)
}

func (f *front) awaitListed(name string, want bool) {
	f.Helper()
	testenv.Eventually(f, fmt.Sprint("whether ", name, " holds or waits is ", want), func() bool {
		status, body := call("GET", f.url+"/v1/locks", "", "")
		return status == http.StatusOK && strings.Contains(body, name) == want
	})
}

func TestLocksWorkThroughTheShippedProxies(t *testing.T) {
	t.Parallel()
	for file := range proxies {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			f := startFront(t, file)
			events := f.begin(t.Context(), "GET", "/v1/events", "")
			f.awaitLine(events, "lockd events")

			holder := f.run("--name=holder", "k", "--", "cat")
			input, err := holder.StdinPipe()
			testenv.Check(t, err)
			background(t, holder)
			f.awaitListed("holder", true)

			// Its wait is longer than the test's patience, so only its leaving can end it.
			ctx, leave := context.WithCancel(t.Context())
			f.begin(ctx, "POST", "/v1/acquire", `{"key": "k", "name": "departed", "wait": "5m", "ttl": "5m"}`)
			f.awaitListed("departed", true)
			f.awaitLine(events, "event: stuck")
			leave()
			f.awaitListed("departed", false)

			f.stopANodeUnderCalls()

			answer := f.begin(t.Context(), "POST", "/v1/acquire", `{"key": "k", "name": "patient", "wait": "5m"}`)
			f.awaitListed("patient", true)
			testenv.Check(t, input.Close(), holder.Wait()) // it has never lost its lock
			f.awaitLine(answer, `"fence"`)
			awaitOK(t, f.url+"/readyz", "")
			output(t, f.run("other", "--", "true"))
		})
	}
}

// stopANodeUnderCalls wants every call to work, through the proxy and at the node itself,
// from when the node has handed its sessions over until its delay ends, and again once it
// has gone. A call that it has in hand at either moment gets 503.
func (f *front) stopANodeUnderCalls() {
	closes := time.Now().Add(shutdownDelay)
	testenv.Check(f, f.nodes[0].Process.Signal(syscall.SIGTERM))
	open := func(url string) (int, string) { return call("POST", url+"/v1/sessions", "", `{"ttl": "1s"}`) }
	testenv.Eventually(f, "the node opens sessions elsewhere", func() bool {
		status, body := open(f.urls[0])
		return status == http.StatusCreated && !strings.Contains(body, `"n1"`)
	})
	if status, _ := call("GET", f.urls[0]+"/readyz", "", ""); status != http.StatusServiceUnavailable {
		f.Fatalf("a node that stops answers /readyz with %d", status)
	}
	testenv.Eventually(f, "the delay has ended", func() bool {
		for _, url := range []string{f.url, f.urls[0]} {
			if status, body := open(url); status != http.StatusCreated && time.Now().Before(closes) {
				f.Fatalf("while a node stops, %s answers %d %s", url, status, body)
			}
		}
		return time.Until(closes) < time.Second
	})
	testenv.Check(f, f.nodes[0].Wait())
	for range f.nodes {
		if status, body := open(f.url); status != http.StatusCreated {
			f.Fatalf("after a node has stopped, the proxy answers %d %s", status, body)
		}
	}
}

func TestAProxyThatDropsTheUpgradeIsNamed(t *testing.T) {
	t.Parallel()
	node, addr := daemontest.Start(t, 1)[0].URL(), testenv.FreeAddr()
	startNginx(t, fmt.Sprintf(`server { listen %s;
		location /default/ { proxy_pass %[2]s/; }
		location /half/ { proxy_pass %[2]s/; proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; }
		location /old/ { proxy_pass %[2]s/; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }
		location /mended/ { proxy_pass %[2]s/; proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }
	}`, addr, node))
	proxy := "http://" + addr
	awaitOK(t, proxy+"/default/readyz", "")
	for _, path := range []string{"/default", "/half", "/old"} {
		cmd := lockd(t, "run", "--addr", proxy+path, "k", "--", "true")
		refused(t, cmd, "a proxy in front of lockd dropped the WebSocket upgrade")
		if status := cmd.ProcessState.ExitCode(); status != 69 {
			t.Errorf("behind %s the status is %d, want 69", path, status)
		}
	}
	output(t, lockd(t, "run", "--addr", proxy+"/default,"+proxy+"/mended", "k", "--", "true"))
}

func TestCtrlCStopsANodeWithoutItsDelay(t *testing.T) {
	t.Parallel()
	addr := testenv.FreeAddr()
	node := lockd(t, "serve", "--http", addr, "--cluster=127.0.0.1:0", "--data-dir", t.TempDir(), "--shutdown-delay=1h")
	background(t, node)
	awaitOK(t, "http://"+addr+"/readyz", "")
	testenv.Check(t, node.Process.Signal(os.Interrupt))
	exited := make(chan error, 1)
	go func() { exited <- node.Wait() }()
	testenv.Eventually(t, "the node has stopped", func() bool { return len(exited) > 0 })
	testenv.Check(t, <-exited)
}
