package main

import (
	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/cli/demo"
)

func newDemoCommand() *cobra.Command {
	var cfg demo.Config
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch three nodes break the deadlocks of a small bank",
		Long: `Start three nodes and a small bank whose payments and refunds really deadlock,
as do two of its web services that call each other.
Each deadlock is told as it is broken, and the dashboard shows the waits live.
At the end the money is counted, and the nodes' data is removed.`,
		Example: `  lockd demo
  lockd demo --duration 10s`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg.Out = cmd.OutOrStdout()
			return demo.Run(cmd.Context(), cfg)
		},
	}
	durationVar(cmd.Flags(), &cfg.Duration, "duration", "stop after this long (default: at Ctrl-C)")
	cmd.Flags().StringVar(&cfg.HTTP, "http", defaultHTTP, "the dashboard's `HOST:PORT`, if that is free")
	return cmd
}
