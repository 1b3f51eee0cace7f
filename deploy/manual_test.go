package deploy

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// operator follows docs/operations.md at a site.
type operator struct {
	*proctest.Site
	t *testing.T
}

// curl returns a command that prints the status and body of a call on a node.
func curl(node, token, path, body string) string {
	if body != "" {
		body = "-d '" + body + "'"
	}
	return fmt.Sprintf(`curl -s --cacert etc/tls.crt -w ' status %%{http_code}' -H "Authorization: Bearer %s" %s https://%s.lockd.example:7400%s`, token, body, node, path)
}

func (o *operator) awaitVoters(n int) {
	o.t.Helper()
	testenv.Eventually(o.t, fmt.Sprint("there are ", n, " nodes, all active voters"), func() bool {
		var cluster wire.Cluster
		printed, _ := o.Try("lockd status --json")
		sound := json.Unmarshal([]byte(printed), &cluster) == nil && cluster.Active && len(cluster.Nodes) == n
		for _, node := range cluster.Nodes {
			sound = sound && node.Voter && node.State == "active"
		}
		return sound
	})
}

func (o *operator) fence() uint64 {
	o.t.Helper()
	fence, err := strconv.ParseUint(o.Run(`lockd run counter -- sh -c 'echo $LOCKD_FENCE' 2>/dev/null`), 10, 64)
	testenv.Check(o.t, err)
	return fence
}

// awaitStillHeld checks that the lock taken at the start has outlived it all.
func (o *operator) awaitStillHeld(node string) {
	o.t.Helper()
	o.Await(curl(node, "$LOCKD_TOKEN", "/v1/acquire", `{"key": "held", "wait": "0s"}`), "status 423")
}

func TestTheManualsProceduresWorkAsTyped(t *testing.T) {
	t.Parallel()
	o := &operator{proctest.NewSite(t), t}
	o.Follow("Set up a cluster")
	o.awaitVoters(3)
	o.Await(curl("n1", "", "/v1/locks", ""), "status 401")
	appToken := func() string { return o.Run(`awk '$1 == "app" { print $3 }' etc/tokens.txt`) }
	oldToken := appToken()
	o.Await(curl("n3", oldToken, "/v1/acquire", `{"key": "held", "ttl": "1h"}`), "status 200")

	o.Follow("Rotate a token or the certificate")
	o.Await(curl("n2", oldToken, "/v1/locks", ""), "status 401")
	o.Await(curl("n2", appToken(), "/v1/locks", ""), "status 200")

	o.Run(`openssl req -x509 -newkey ed25519 -nodes -subj /CN=renewed -addext 'subjectAltName=DNS:*.lockd.example' -keyout etc/tls.key -out etc/tls.crt
		for node in $(nodes); do push "$node"; done`)
	for _, node := range []string{"n1", "n2", "n3"} { // each takes it up in its own time
		o.awaitStillHeld(node)
	}

	checkJobs, oldSecret := o.startJobs(), o.Run("cat etc/cluster.secret")
	o.Follow("Rotate the cluster secret")
	if strings.Contains(o.Run("ssh n3 cat /etc/lockd/cluster.secret"), oldSecret) {
		t.Error("the old cluster secret is still accepted")
	}
	o.Follow("Upgrade")
	o.awaitStillHeld("n1")
	checkJobs()

	o.surviveFailures()
	o.loseEveryCopy()
	o.awaitStillHeld("n3") // a long lease outlives a loss of power

	o.Follow("Replace a node")
	o.awaitVoters(3)
	o.awaitStillHeld("n3")
	o.growAndShrink()
	o.Follow("Back up")

	o.loseTheMajority()
	if len(o.Unread) > 0 {
		t.Errorf("this block was not run: %s", o.Unread[0][2])
	}
}

// startJobs has two jobs count in one file, under a lock, again and again. check
// stops them, and wants no run to have failed and no count to be lost.
func (o *operator) startJobs() (check func()) {
	result := make(chan string, 1)
	go func() {
		printed, _ := o.Try(`echo 0 > count
			job() { until [ -e stop ]; do lockd run count -- sh -c 'n=$(cat count); sleep 0.05; echo $((n + 1)) > count; echo >> runs' 2> "$1" || cat "$1"; done; }
			job a.err & job b.err & wait
			[ "$(cat count)" -eq "$(wc -l < runs)" ] && echo sound`)
		result <- printed
	}()
	o.Await("[ -s runs ] && echo begun", "begun")
	return func() {
		o.Run("touch stop")
		if printed := <-result; printed != "sound" {
			o.t.Errorf("the jobs were disturbed: %q", printed)
		}
	}
}

func (o *operator) growAndShrink() {
	o.Run(`NODES="$NODES n4.lockd.example"; enrol n4.lockd.example; ready n4.lockd.example`)
	o.awaitVoters(4)
	o.awaitStillHeld("n4")
	o.Run("ssh n4 systemctl stop lockd; lockd cluster remove n4")
	o.awaitVoters(3)
}

func (o *operator) surviveFailures() {
	o.Run("ip link set n3 down")
	o.awaitStillHeld("n1")
	o.Run("ip link set n3 up")
	o.awaitVoters(3)

	o.Run("ssh n1 systemctl kill lockd; ssh n2 systemctl kill lockd")
	o.Await(curl("n3", "$LOCKD_TOKEN", "/v1/acquire", `{"key": "free"}`), "status 503")
	// All come back at new addresses.
	o.Run(`ssh n3 systemctl kill lockd
		sed 's/^10.0.0./10.0.0.1/' "$SITE/hosts" > "$SITE/desk/hosts"
		for i in 1 2 3 4; do
			cat "$SITE/desk/hosts" > "$SITE/n$i/hosts"
			ssh n$i "ip addr flush dev eth0 && ip addr add 10.0.0.1$i/24 dev eth0"
		done
		for n in n1 n2 n3; do ssh $n systemctl start lockd; done`)
	o.awaitVoters(3)
	o.awaitStillHeld("n2")
}

// loseEveryCopy crashes the nodes, and shows them the boot id of a restarted machine.
func (o *operator) loseEveryCopy() {
	before := o.fence()
	const reboot = ` 'cat /proc/sys/kernel/random/uuid > /var/lib/boot_id &&
		mount --bind /var/lib/boot_id /proc/sys/kernel/random/boot_id && systemctl start lockd'`
	o.Run("for n in n1 n2 n3; do ssh $n systemctl kill lockd; done; for n in n1 n2; do ssh $n" + reboot + "; done")
	// A majority is up, but n3 may yet have copies.
	o.Await(curl("n1", "", "/readyz", ""), "only on n3")
	o.Run("ssh n3" + reboot)
	o.Await("lockd status", "nothing is granted for another")
	o.Await(curl("n1", "", "/readyz", ""), "status 200")
	o.Follow("The grace period")
	if after := o.fence(); after <= before {
		o.t.Errorf("the fence went from %d to %d", before, after)
	}
}

func (o *operator) loseTheMajority() {
	before := o.fence()
	o.Run("for n in n2 n3; do ssh $n systemctl kill lockd; done")
	o.Await(curl("n1", "", "/readyz", ""), "an election needs") // or it would begin to take the new nodes in
	o.Run("for n in n2 n3; do ssh $n 'rm -r /var/lib/lockd /var/lib/lockd.log && systemctl start lockd'; done")
	o.Await("ssh n2 cat /var/lib/lockd.log", "not in a cluster yet")
	o.Await(curl("n2", "", "/readyz", ""), "status 503")
	o.Await("ssh n1 lockd cluster recover --data-dir /var/lib/lockd --majority-is-gone", "run this as that user")
	o.Follow("Lose the majority")
	o.awaitVoters(3)
	o.Run("lockd cluster end-grace")
	if after := o.fence(); after <= before {
		o.t.Errorf("the fence went from %d to %d", before, after)
	}
}
