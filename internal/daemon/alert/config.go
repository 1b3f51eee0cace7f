package alert

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"
)

// MaxReceivers bounds the receivers of all kinds together.
const MaxReceivers = 64

// DefaultGroupInterval is the default of Config.GroupInterval.
const DefaultGroupInterval = time.Minute

// Config says where alerts go. Every node should have the same, since any may
// become the detector. A zero field takes its default.
type Config struct {
	// Webhooks get every event, as Standard Webhooks.
	Webhooks []string
	// Slack holds the URLs of Slack-compatible incoming webhooks.
	Slack []string
	// Alertmanager holds base URLs, such as http://alertmanager:9093. A fragment
	// adds labels to the alerts: #cluster=prod&severity=critical.
	Alertmanager []string
	// Secret signs webhooks: "whsec_" and base64, as `lockd keygen webhook`
	// prints it. Several, separated by spaces or lines, each add a signature,
	// which lets receivers rotate. Without one, webhooks are not signed.
	Secret string

	// DashboardURL is where people reach the dashboard, for links in messages.
	// By default it is the detector's own URL.
	DashboardURL string
	// GroupInterval is how long Slack and Alertmanager wait, after a message,
	// before they hear of more deadlocks of a pattern that they know.
	GroupInterval time.Duration

	Logger *slog.Logger
}

// Validate reports what New would refuse, without showing a URL or a secret.
func (c Config) Validate() error {
	_, err := c.receivers()
	return err
}

func (c Config) receivers() ([]*receiver, error) {
	signers, err := parseSecrets(c.Secret)
	if err != nil {
		return nil, err
	}
	if c.GroupInterval < 0 {
		return nil, errors.New("the interval for grouping alerts cannot be negative")
	}
	if c.DashboardURL != "" {
		if _, err := parseURL(c.DashboardURL); err != nil {
			return nil, fmt.Errorf("the dashboard's URL %w", err)
		}
	}
	var all []*receiver
	named := map[string]bool{}
	for _, list := range []struct {
		kind kind
		urls []string
	}{{webhook, c.Webhooks}, {slack, c.Slack}, {alertmanager, c.Alertmanager}} {
		for i, text := range list.urls {
			if strings.TrimSpace(text) == "" {
				continue // an empty variable, or a trailing comma
			}
			r, err := newReceiver(list.kind, i+1, text, signers)
			if err != nil {
				return nil, fmt.Errorf("%s URL number %d %w", list.kind, i+1, err)
			}
			if !named[r.name] {
				named[r.name] = true
				all = append(all, r)
			}
		}
	}
	if len(all) > MaxReceivers {
		return nil, fmt.Errorf("%d alert receivers are configured, and the limit is %d", len(all), MaxReceivers)
	}
	return all, nil
}

// parseURL's errors finish a sentence. They leave out url.Parse's own, which quote the text.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark)))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("is not valid: write it in full, starting with http:// or https://")
	}
	u.Host = strings.ToLower(u.Host)
	return u, nil
}

const byteOrderMark = "\ufeff"
