package alert

import (
	"log/slog"
	"time"
)

// Config says where alerts go. Every node should have the same, since any may
// become the detector. A zero field takes its default.
type Config struct {
	// Webhooks get every event, as Standard Webhooks.
	Webhooks []string
	// Slack holds the URLs of Slack-compatible incoming webhooks.
	Slack []string
	// Alertmanager holds base URLs, such as http://alertmanager:9093.
	Alertmanager []string
	// Secret signs webhooks: "whsec_" and base64, as `lockd keygen webhook`
	// prints it. Several, separated by spaces or lines, each add a signature,
	// which lets receivers rotate. Without one, webhooks are not signed.
	Secret string

	// DashboardURL is where people reach the dashboard, for links in messages.
	// By default it is the detector's own URL.
	DashboardURL string
	// GroupInterval is the least time between two Slack messages on one pattern.
	GroupInterval time.Duration

	Logger *slog.Logger
}
