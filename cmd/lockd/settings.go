package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/alert"
	"github.com/lockd/lockd/internal/server"
)

// settings are what `lockd serve` is told. Most go straight into the daemon's
// configuration; the rest name files, or concern the process.
type settings struct {
	daemon daemon.Config

	configFile        string
	clusterSecretFile string
	tokens            tokenSources
	webhookSecrets    []string
	webhookSecretFile string
	slackFile         string
	memory            memoryLimit
	shutdownDelay     time.Duration
	logLevel          string
	logFormat         string
	pprof             string
}

func (s *settings) addFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	node, alerts := &s.daemon.Node, &s.daemon.Alerts
	defaults := core.DefaultOptions()
	node.StuckAfter, alerts.GroupInterval = defaults.Timing.StuckAfter.Std(), alert.DefaultGroupInterval
	flags.StringVar(&s.configFile, "config", "", "a YAML `FILE` of settings, named like these flags")
	flags.StringVar(&node.Name, "name", "", "this node's `NAME` (default the host's name)")
	flags.StringVar(&node.DataDir, "data-dir", "", "the `DIR` for this node's files (default lockd/PORT in the user's state directory)")
	flags.StringVar(&s.daemon.HTTP, "http", defaultHTTP, "the `HOST:PORT` of the API and the dashboard")
	flags.StringVar(&node.URL, "url", "", "the `URL` at which clients reach this node (default from --http)")
	flags.StringVar(&node.Cluster, "cluster", server.DefaultCluster, "the `HOST:PORT` for gossip, Raft and lock messages")
	flags.StringVar(&node.Advertise, "advertise", "", "the `HOST:PORT` at which other nodes reach that port (default from --cluster)")
	listVar(flags, &node.Join, "join", "the cluster ports of the nodes, as `HOST:PORT,...`; may include this one")
	flags.IntVar(&node.BootstrapExpect, "bootstrap-expect", 0, "form a new cluster once `N` nodes have met")
	flags.BoolVar(&node.RejoinIfRemoved, "rejoin-if-removed", false, "if this node was removed before this start, join as a new one")
	durationVar(flags, &s.shutdownDelay, "shutdown-delay", "after SIGTERM, fail /readyz and serve on for this long (default 7s, or 0 if --http is loopback)")

	listVar(flags, &node.Secrets, "cluster-secret", "a `SECRET` for the cluster port; repeat it to rotate, the one in use first")
	flags.StringVar(&s.clusterSecretFile, "cluster-secret-file", "", "a `FILE` of cluster secrets, one a line")
	listVar(flags, &s.tokens.inline, "tokens", "API tokens, as `NAME:ROLE:SECRET,...`")
	flags.StringVar(&s.tokens.file, "tokens-file", "", "a `FILE` of API tokens, with 'name role secret' on each line")
	flags.StringVar(&s.daemon.TLSCert, "tls-cert", "", "serve https with the certificate chain in this PEM `FILE`")
	flags.StringVar(&s.daemon.TLSKey, "tls-key", "", "the PEM `FILE` of that certificate's key")

	urlsVar(flags, &alerts.Webhooks, "webhook", "post each deadlock, inversion and stuck holder to this `URL` (repeatable)")
	listVar(flags, &s.webhookSecrets, "webhook-secret", "sign webhooks with this `SECRET`; repeat it to rotate")
	flags.StringVar(&s.webhookSecretFile, "webhook-secret-file", "", "a `FILE` of webhook secrets, one a line")
	urlsVar(flags, &alerts.Slack, "slack-webhook", "the `URL` of a Slack-compatible incoming webhook (repeatable)")
	flags.StringVar(&s.slackFile, "slack-webhook-file", "", "a `FILE` of such URLs, one a line")
	durationVar(flags, &alerts.GroupInterval, "alert-interval", "the least time between two Slack or Alertmanager messages on one pattern")
	urlsVar(flags, &alerts.Alertmanager, "alertmanager", "the base `URL` of an Alertmanager (repeatable)")
	flags.StringVar(&alerts.DashboardURL, "dashboard-url", "", "the `URL` that alerts link to (default the detector's --url)")
	flags.StringVar(&s.daemon.TraceURL, "trace-url", "", "the `URL` of a trace, with {trace_id} in it, for the dashboard's links")
	durationVar(flags, &node.StuckAfter, "stuck-after", "report a wait with no cycle once it has lasted this long")

	flags.Var(&s.memory, "max-memory", "the `SIZE` of the memory that the node may use (default what it has)")
	flags.IntVar(&node.MaxSessions, "max-sessions", defaults.Limits.Sessions, "be home to at most `N` sessions")
	flags.IntVar(&node.MaxHolds, "max-holds", defaults.Limits.Holds, "let those sessions have at most `N` holds")
	flags.IntVar(&node.MaxWaiters, "max-waiters", defaults.Limits.Waiters, "let them wait for at most `N` keys")

	flags.StringVar(&s.logLevel, "log-level", "info", "the least `LEVEL` to log: debug, info, warn or error")
	flags.StringVar(&s.logFormat, "log-format", "text", "the `FORMAT` of the log: text or json")
	flags.StringVar(&s.pprof, "pprof", "", "serve Go's profiles on this loopback `HOST:PORT`")
}

// resolve checks the settings, reads the files that they name, and returns what
// to start the node with.
func (s *settings) resolve(log io.Writer) (daemon.Config, error) {
	cfg := s.daemon
	if err := s.check(); err != nil {
		return cfg, err
	}
	var err error
	if cfg.Node.Logger, err = newLogger(log, s.logLevel, s.logFormat); err != nil {
		return cfg, err
	}
	if cfg.TraceURL, err = traceURL(cfg.TraceURL); err != nil {
		return cfg, err
	}
	if cfg.Tokens, err = s.tokens.load(); err != nil {
		return cfg, err
	}
	if cfg.Node.Secrets, err = withLines(cfg.Node.Secrets, "--cluster-secret-file", s.clusterSecretFile); err != nil {
		return cfg, err
	}
	if cfg.Alerts.Slack, err = withLines(cfg.Alerts.Slack, "--slack-webhook-file", s.slackFile); err != nil {
		return cfg, err
	}
	signing, err := withLines(s.webhookSecrets, "--webhook-secret-file", s.webhookSecretFile)
	if err != nil {
		return cfg, err
	}
	cfg.Alerts.Secret = strings.Join(signing, " ")
	cfg.Alerts.Logger = cfg.Node.Logger
	return cfg, errors.Join(refuseExposure(cfg), api.ValidateTokens(cfg.Tokens), cfg.Alerts.Validate())
}

// delayOfShutdown has no default on loopback, where a load balancer is rare.
func (s *settings) delayOfShutdown(flags *pflag.FlagSet) time.Duration {
	if flags.Changed("shutdown-delay") || daemon.OnLoopback(s.daemon.HTTP) {
		return s.shutdownDelay
	}
	return defaultShutdownDelay
}

func (s *settings) check() error {
	node := s.daemon.Node
	if node.BootstrapExpect < 0 {
		return fmt.Errorf("--bootstrap-expect: %d is negative", node.BootstrapExpect)
	}
	// The node would take a zero for its default, which is not what was asked.
	for flag, value := range map[string]int64{
		"max-sessions": int64(node.MaxSessions), "max-holds": int64(node.MaxHolds), "max-waiters": int64(node.MaxWaiters),
		"stuck-after": int64(node.StuckAfter), "alert-interval": int64(s.daemon.Alerts.GroupInterval),
	} {
		if value <= 0 {
			return fmt.Errorf("--%s must be above 0; leave it out for the default", flag)
		}
	}
	if u, err := url.Parse(node.URL); node.URL != "" && (err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("--url must be like https://n1.example.com:7400, with no user or password")
	}
	if err := checkListenAddr("http", s.daemon.HTTP); err != nil {
		return err
	}
	if err := checkListenAddr("cluster", node.Cluster); err != nil {
		return err
	}
	if (s.daemon.TLSCert == "") != (s.daemon.TLSKey == "") {
		return fmt.Errorf("--tls-cert and --tls-key go together: give both, or neither")
	}
	if s.pprof == "" {
		return nil
	}
	if err := checkListenAddr("pprof", s.pprof); err != nil {
		return err
	}
	if !daemon.OnLoopback(s.pprof) {
		return fmt.Errorf("--pprof: profiles need no token, so they are served on loopback only, such as 127.0.0.1:6060")
	}
	return nil
}

// traceIDMark matches {trace_id}, also as a browser's address bar has it.
var traceIDMark = regexp.MustCompile(`(?i)(\{|%7B)trace_?id(\}|%7D)`)

// traceURL checks the template of --trace-url, and returns it as the dashboard takes it.
func traceURL(typed string) (string, error) {
	template := traceIDMark.ReplaceAllLiteralString(strings.TrimSpace(typed), "{trace_id}")
	if template == "" {
		return "", nil
	}
	u, err := url.Parse(template)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" || !strings.Contains(template, "{trace_id}") {
		return "", errors.New("--trace-url must be like https://jaeger.example.com/trace/{trace_id}, with no user or password")
	}
	return template, nil
}

func checkListenAddr(flag, addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("--%s: %.80q is not a HOST:PORT, such as %s", flag, addr, defaultHTTP)
	}
	return nil
}

func newLogger(w io.Writer, levelName, format string) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(strings.Replace(settingName(levelName), "warning", "warn", 1))); err != nil {
		return nil, fmt.Errorf("--log-level: %.40q is not debug, info, warn or error", levelName)
	}
	options := &slog.HandlerOptions{Level: level}
	switch settingName(format) {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("--log-format: %.40q is neither text nor json", format)
}
