package main

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/internal/platform/peer"
)

func newKeygenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keygen",
		Short: "Make cluster secrets, API tokens and webhook secrets",
		Long: `Make secrets. With no subcommand, print a configuration file with all that a
cluster needs to listen beyond loopback: its secret, and a token for each role.`,
		Example: `  umask 077
  lockd keygen > lockd.yaml
  lockd keygen cluster > cluster.secret
  lockd keygen token billing --role client >> tokens.txt
  lockd keygen webhook > webhook.secret`,
		Args: subcommandsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), `# Keep this file private, and give it to every node: lockd serve --config FILE
cluster-secret: %q
tokens: # name, role, and the secret that a client puts in LOCKD_TOKEN
  - %s
  - %s
  - %s
`, peer.NewSecret(), newToken("admin", api.Operator), newToken("app", api.Client), newToken("monitor", api.Viewer))
			return err
		},
	}
	cmd.AddCommand(
		newSecretCommand("cluster", "Print a secret for --cluster-secret-file", peer.NewSecret),
		newSecretCommand("webhook", "Print a secret for --webhook-secret-file", newWebhookSecret),
		newTokenCommand(),
	)
	return cmd
}

func newSecretCommand(kind, short string, generate func() string) *cobra.Command {
	return &cobra.Command{
		Use:     kind,
		Short:   short,
		Example: fmt.Sprintf("  lockd keygen %s > %[1]s.secret", kind),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), generate())
			return err
		},
	}
}

func newTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token NAME",
		Short: "Print a line for --tokens-file",
		Long: `Print a line for --tokens-file: a name, a role and a secret. Clients send the
secret, as --token or LOCKD_TOKEN.

A viewer reads. A client also locks, with the sessions that its name opened.
An operator also aborts any session, and changes the cluster.

The line may go on with keys=PREFIX[,PREFIX...], max-sessions=N, max-holds=N,
max-ttl=D and victims=NAME[,NAME...].`,
		Example: "  lockd keygen token billing --role client >> tokens.txt\n  echo \"$(lockd keygen token shop) keys=shop/ max-sessions=1000\" >> tokens.txt",
		Args:    oneArg("a name for the token"),
	}
	roleName := cmd.Flags().String("role", string(api.Client), "the token's `ROLE`: viewer, client or operator")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		role, err := api.ParseRole(*roleName)
		if err != nil {
			return usagef("--role: %w", err)
		}
		if !regexp.MustCompile(`^[\pL\pN][\pL\pN._@/-]*$`).MatchString(args[0]) {
			return usagef("%.40q cannot name a token: use one word of letters, digits and . _ @ / -", args[0])
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), newToken(args[0], role))
		return err
	}
	return cmd
}

// newToken returns a line of a tokens file. The secret's prefix lets secret
// scanners find it.
func newToken(name string, role api.Role) string {
	return fmt.Sprintf("%s %s lockd_%s", name, role, rand.Text())
}

func newWebhookSecret() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}
