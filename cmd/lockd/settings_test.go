package main

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestOnlyANodeOffLoopbackDelaysItsShutdownByDefault(t *testing.T) {
	for args, want := range map[string]time.Duration{
		"":                                       0,
		"--http=0.0.0.0:7400":                    7 * time.Second,
		"--http=0.0.0.0:7400 --shutdown-delay=0": 0,
		"--shutdown-delay=2s":                    2 * time.Second,
	} {
		var s settings
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		s.addFlags(flags)
		testenv.Check(t, flags.Parse(strings.Fields(args)))
		if got := s.delayOfShutdown(flags); got != want {
			t.Errorf("with %q the delay is %v, want %v", args, got, want)
		}
	}
}
