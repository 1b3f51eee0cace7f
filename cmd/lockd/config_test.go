package main

import (
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// configured returns what a node would start with, given a file and flags.
func configured(t *testing.T, file string, args ...string) (daemon.Config, error) {
	var s settings
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	s.addFlags(flags)
	testenv.Check(t, flags.Parse(args))
	testenv.Check(t, applyEnvironment(flags, io.Discard))
	if err := applyConfigFile(flags, tempFile(t, file)); err != nil {
		return daemon.Config{}, err
	}
	cfg, err := s.resolve(io.Discard)
	cfg.Node.Logger, cfg.Alerts.Logger = nil, nil
	return cfg, err
}

const cleanConfig = `name: "007"
data-dir: /var/lib/lockd
join: [a:1, b:2]
stuck-after: 90s
log-level: warn
tokens:
  - ci client a-secret-that-is-long-enough
webhook: http://127.0.0.1/hook?to=a,b
`

func TestConfigAsPeopleSaveIt(t *testing.T) {
	want, err := configured(t, cleanConfig)
	testenv.Check(t, err)
	node := want.Node
	if node.Name != "007" || node.DataDir != "/var/lib/lockd" || len(node.Join) != 2 || node.StuckAfter != 90*time.Second ||
		!reflect.DeepEqual(want.Tokens[0], api.Token{Name: "ci", Role: api.Client, Secret: "a-secret-that-is-long-enough"}) ||
		!reflect.DeepEqual(want.Alerts.Webhooks, []string{"http://127.0.0.1/hook?to=a,b"}) {
		t.Fatalf("the clean file gives %+v", want)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanConfig)
	change := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanConfig) }
	for form, file := range map[string]string{
		"CRLF":        change("\n", "\r\n"),
		"BOM":         "\ufeff" + cleanConfig,
		"UTF-16":      utf16,
		"case":        change("data-dir", "Data-Dir", "90s", "90S", "warn", "WARNING", "client", "Client"),
		"underscores": change("data-dir", "DATA_DIR", "stuck-after", "stuck_after"),
		"spaces":      change(": ", " :   ", "\n", "  \n\n", "90s", "90 s"),
		"no-break":    change(" ", "\u00a0"),
		"unquoted":    change(`"007"`, "007"),
		"commas":      change("[a:1, b:2]", "a:1 , b:2,", "ci client ", "ci:client:"),
		"documents":   "---\n# settings\n" + change("log-level", "---\nlog-level") + "url:\n---\n",
	} {
		if got, err := configured(t, file); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", form, got, err)
		}
	}
}

func TestConfigMistakesAreNamed(t *testing.T) {
	for file, says := range map[string]string{
		"name: a\ndata-dri: x":     `line 2: unknown setting "data-dri"; did you mean data-dir\?`,
		"colour: red":              `unknown setting "colour"`,
		"config: other.yaml":       `unknown setting "config"`,
		"data-dir: a\ndata_dir: b": `line 2: data-dir was already set on line 1`,
		"stuck-after: 60":          `stuck-after: "60" is not a duration`,
		"max-holds: lots":          `max-holds: "lots" is not a whole number`,
		"name: [a, b]":             `name takes plain text`,
		"cluster:\n  name: a":      `cluster takes plain text`,
		"name=a":                   `'name: value'`,
		"name: 'a":                 `not valid YAML`,
	} {
		if _, err := configured(t, file); err == nil {
			t.Errorf("%q was accepted", file)
		} else {
			wantMatch(t, err.Error(), says)
		}
	}
}

func TestAFlagOutranksAVariableWhichOutranksTheFile(t *testing.T) {
	for name, value := range map[string]string{
		"NAME": "variable", "DATA_DIR": "variable", "URL": "", "JOIN": "variable:1",
		"WEBHOOK": "http://127.0.0.1/a, http://127.0.0.1/b,HTTP://127.0.0.1/c",
		// Kubernetes sets these for services called lockd and lockd-cluster.
		"PORT": "tcp://10.0.0.1:7400", "SERVICE_HOST": "10.0.0.1", "CLUSTER_PORT": "tcp://10.0.0.2:7401",
	} {
		t.Setenv(envPrefix+name, value)
	}
	cfg, err := configured(t, "name: file\ndata-dir: file\nurl: http://file\njoin: [file:1]", "--name", "flag")
	testenv.Check(t, err)
	got := []any{cfg.Node.Name, cfg.Node.DataDir, cfg.Node.URL, cfg.Node.Join, len(cfg.Alerts.Webhooks), cfg.HTTP}
	if want := []any{"flag", "variable", "http://file", []string{"variable:1"}, 3, defaultHTTP}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoPortOpensUnguarded(t *testing.T) {
	keys := invoke(t, 0, "keygen")
	for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		_, err := configured(t, "", "--http", addr, "--cluster", addr)
		if err == nil {
			t.Fatalf("%s was accepted", addr)
		}
		wantMatch(t, err.Error(), `(?s)lockd keygen cluster >.*lockd keygen token admin --role operator >>`)
		_, err = configured(t, keys, "--http", addr, "--cluster", addr)
		testenv.Check(t, err)
	}
	for _, addr := range []string{"localhost:0", "127.0.0.2:0", "[::1]:0"} {
		_, err := configured(t, "", "--http", addr, "--cluster", addr)
		testenv.Check(t, err)
	}
	for _, flag := range []string{"--tokens-file", "--cluster-secret-file"} {
		if _, err := configured(t, "", flag, tempFile(t, "# nothing yet\n")); err == nil {
			t.Errorf("an empty %s was taken to mean that none is wanted", flag)
		}
	}
}

func TestKeygenOutputIsReadBack(t *testing.T) {
	first, second := invoke(t, 0, "keygen", "cluster"), invoke(t, 0, "keygen", "cluster")
	token := invoke(t, 0, "keygen", "token", "ci", "--role", "Operator")
	cfg, err := configured(t, "",
		"--cluster-secret-file", tempFile(t, "\ufeff# new, then old\r\n"+first+"\r\n  "+second),
		"--tokens-file", tempFile(t, strings.TrimSpace(token)+"\t# the build\r\n"),
		"--webhook-secret-file", tempFile(t, invoke(t, 0, "keygen", "webhook")))
	testenv.Check(t, err)
	if first == second || !reflect.DeepEqual(cfg.Node.Secrets, strings.Fields(first+second)) {
		t.Errorf("the cluster secrets are %q", cfg.Node.Secrets)
	}
	if want := (api.Token{Name: "ci", Role: api.Operator, Secret: strings.Fields(token)[2]}); !reflect.DeepEqual(cfg.Tokens[0], want) {
		t.Errorf("the tokens are %v", cfg.Tokens)
	}
	wantMatch(t, cfg.Alerts.Secret, `^whsec_\S{44}$`)
}

func TestSecretsStayOutOfErrorsAndHelp(t *testing.T) {
	const secret = "hunter2"
	node := []string{"serve", "--data-dir", t.TempDir(), "--http", "127.0.0.1:0", "--cluster", "127.0.0.1:0"}
	for _, args := range [][]string{
		{"--cluster-secret", secret},
		{"--cluster-secret", "first", secret},
		{"--cluster-secrt=" + secret},
		{"-tokens=" + secret},
		{"--tokens", secret},
		{"--tokens", "ci " + secret + " client"},
		{"--tokens-file", tempFile(t, "ci client "+secret+" extra")},
		{"--webhook", "ftp://127.0.0.1/" + secret},
		{"--slack-webhook", "://" + secret},
		{"--webhook", "http://127.0.0.1/", "--webhook-secret", secret + "!"},
		{"--config", tempFile(t, secret)},
		{"--config", tempFile(t, "cluster-secret:"+secret)},
		{"--config", tempFile(t, "cluster-secret: *"+secret)},
		{"--config", tempFile(t, "tokens:\n  - ci: "+secret)},
	} {
		var out transcript
		if run(t.Context(), append(node, args...), streams{nil, &out, &out}) == 0 || strings.Contains(out.String(), secret) {
			t.Errorf("%q gave:\n%s", args, &out)
		}
	}
	t.Setenv("LOCKD_TOKEN", secret)
	t.Setenv("LOCKD_CLUSTER_SECRET", secret)
	if help := invoke(t, 0, "serve", "--tokens", secret, "--help") + invoke(t, 0, "run", "--token", secret, "--help"); strings.Contains(help, secret) {
		t.Error(help)
	}
}

func FuzzSettings(f *testing.F) {
	f.Add(cleanConfig)
	f.Add("join: &a [*a]\n? [x]\n: y\n")
	f.Add("a:client:b # c\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		var s settings
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		s.addFlags(flags)
		_ = applyConfig(flags, text)
		for _, line := range entries(text) {
			if token, err := parseToken(line); err == nil && (token.Name == "" || token.Secret == "") {
				t.Errorf("%q is a token with a part missing", line)
			}
		}
	})
}
