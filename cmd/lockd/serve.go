package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/election"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/lib/rawio"
	"github.com/lockd/lockd/internal/server"
)

const (
	// handoverTimeout and defaultShutdownDelay together are shorter than the time that
	// the chart and the unit allow between TERM and KILL.
	handoverTimeout = 20 * time.Second
	// defaultShutdownDelay outlasts three health checks 2 s apart, and ends before the
	// 10 s after which Docker kills.
	defaultShutdownDelay = 7 * time.Second
)

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one node",
		Long: `Run one node. With no flags it is a whole service, on loopback.

A flag outranks its LOCKD_* variable, which outranks the --config file.
To listen beyond loopback, a node needs a cluster secret and API tokens: see
'lockd keygen'. SIGHUP reloads the tokens. On SIGTERM or SIGINT the node hands
over its sessions and its leadership, and exits 0. After SIGTERM it first serves
on for --shutdown-delay, while /readyz fails.`,
		Example: `  lockd serve

  # The first of three nodes on one machine
  lockd serve --name n1 --data-dir n1 --http 127.0.0.1:7400 --cluster 127.0.0.1:7401 \
    --join 127.0.0.1:7401,127.0.0.1:7411,127.0.0.1:7421 --bootstrap-expect 3

  lockd serve --config /etc/lockd/lockd.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // not quoted, since it may be a second secret
				return errors.New("serve takes only flags; separate the values of a list with commas")
			}
			return nil
		},
	}
	var s settings
	s.addFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return serve(cmd, &s) }
	return cmd
}

func serve(cmd *cobra.Command, s *settings) error {
	hangups, interrupts := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	given := s.tokens
	if s.configFile != "" {
		if err := applyConfigFile(cmd.Flags(), s.configFile); err != nil {
			return usagef("%w", err)
		}
	}
	cfg, err := s.resolve(cmd.ErrOrStderr())
	if err != nil {
		return usagef("%w", err)
	}
	log := cfg.Node.Logger
	warnOfMisspelledVariables(cmd.Flags(), log)
	cmp.Or(s.memory, availableMemory()).divide(&cfg, log)
	rawio.KeepMonitorAwake()
	if s.pprof != "" {
		profiles, err := serveProfiles(s.pprof, log)
		if err != nil {
			return err
		}
		defer profiles.Close()
	}

	if err := placeNode(&cfg.Node); err != nil {
		return err
	}
	restarts := make(chan election.Restart, 1)
	cfg.Node.OnRestart = func(restart election.Restart) { restarts <- restart }
	node, err := startNode(cfg)
	if err != nil {
		return err
	}
	for {
		select {
		case restart := <-restarts:
			node, err = restartNode(node, cfg, restart)
			if err != nil {
				return err
			}
		case <-hangups:
			tokens, err := rereadTokens(given, s.configFile)
			if err == nil && len(tokens) == 0 && len(cfg.Tokens) > 0 {
				err = errors.New("no token is left, which would open the API to everyone")
			}
			if err == nil {
				err = node.Reload(tokens)
			}
			if err != nil {
				log.Error("reload failed; keeping the old tokens", "err", err)
				continue
			}
			cfg.Tokens = tokens
			log.Info("reloaded", "tokens", len(tokens))
		case <-cmd.Context().Done():
			signal.Stop(interrupts)  // which waits until the signal has reached every channel
			if len(interrupts) > 0 { // someone is waiting at a terminal
				return handOver(node, 0, log)
			}
			return handOver(node, s.delayOfShutdown(cmd.Flags()), log)
		}
	}
}

func startNode(cfg daemon.Config) (*daemon.Daemon, error) {
	node, err := daemon.Start(cfg)
	if err != nil {
		return nil, err
	}
	cfg.Node.Logger.Info("serving", "url", node.URL(), "cluster", node.ClusterAddr(), "data_dir", cfg.Node.DataDir, "version", readBuild().Version)
	return node, nil
}

// restartNode replaces a node that has found that it cannot go on as it is. It
// hands nothing over, since no other node would listen.
func restartNode(node *daemon.Daemon, cfg daemon.Config, restart election.Restart) (*daemon.Daemon, error) {
	cfg.HTTP = node.Config().HTTP // the same port, even if the system picked it
	if err := node.Close(); err != nil {
		return nil, err
	}
	if restart.Recover {
		if err := server.Recover(cfg.Node.DataDir); err != nil {
			return nil, err
		}
	}
	return startNode(cfg)
}

// rereadTokens reads the tokens as a start would: from what flags and variables
// gave, and otherwise from what the configuration file says now.
func rereadTokens(given tokenSources, configFile string) ([]api.Token, error) {
	var fresh settings
	if configFile != "" {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		fresh.addFlags(flags)
		if err := applyConfigFile(flags, configFile); err != nil {
			return nil, err
		}
	}
	if len(given.inline) == 0 {
		given.inline = fresh.tokens.inline
	}
	if given.file == "" {
		given.file = fresh.tokens.file
	}
	return given.load()
}

// handOver stops the node. A handover that fails loses nothing, since the other
// nodes then take over as after a crash, so it does not fail the process.
func handOver(node *daemon.Daemon, delay time.Duration, log *slog.Logger) error {
	log.Info("stopping", "shutdown_delay", delay)
	ctx, cancel := context.WithTimeout(context.Background(), delay+handoverTimeout)
	defer cancel()
	if err := node.ShutdownAfter(ctx, delay); err != nil {
		log.Warn("stopped without a clean handover", "err", err)
	}
	return nil
}

// warnOfMisspelledVariables logs variables that nearly name a flag. They cannot
// be errors, since other programs put LOCKD_* names in the environment too.
func warnOfMisspelledVariables(flags *pflag.FlagSet, log *slog.Logger) {
	for _, entry := range os.Environ() {
		variable, _, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(variable, envPrefix)
		if !ours || name == "TOKEN" || name == "TOKEN_FILE" { // the client's
			continue
		}
		if near := nearestFlag(flags, name); near != "" && envName(near) != variable {
			log.Warn("ignoring an unknown variable", "name", variable, "did_you_mean", envName(near))
		}
	}
}

// serveProfiles leaves out pprof's cmdline page, which would show secrets.
func serveProfiles(addr string, log *slog.Logger) (*http.Server, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--pprof: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	log.Info("serving profiles", "url", "http://"+listener.Addr().String()+"/debug/pprof/")
	return server, nil
}
