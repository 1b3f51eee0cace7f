package client

import (
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/lockd/lockd/api/wire"
)

// DefaultAddr is where a node listens when it is given no flags.
const DefaultAddr = "http://127.0.0.1:" + defaultPort

const defaultPort = "7400"

// parseAddrs turns addresses as people type them into base URLs.
func parseAddrs(entries []string, secure bool) ([]string, error) {
	typed := strings.FieldsFunc(strings.Join(entries, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(typed) == 0 {
		typed = []string{strings.TrimPrefix(DefaultAddr, "http://")}
	}
	var addrs []string
	for _, text := range typed {
		addr, problem := parseAddr(text, secure)
		if problem != nil {
			return nil, errorOf(problem)
		}
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs, nil
}

func parseAddr(text string, secure bool) (string, *wire.Problem) {
	if strings.Contains(text, "@") { // not quoted, since it may hold a password
		return "", wire.Invalid("addr", "an address cannot have a user or password: give a token instead")
	}
	full, bare := text, !strings.Contains(text, "://")
	if bare && secure {
		full = "https://" + text
	} else if bare {
		full = "http://" + text
	}
	u, err := url.Parse(full)
	if err != nil || u.Host == "" || u.RawQuery != "" || u.Fragment != "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", wire.Invalid("addr", "%.80q is not an address: give one such as %s", text, DefaultAddr)
	}
	host, port := strings.ToLower(u.Hostname()), u.Port()
	if host == "" {
		host = "127.0.0.1"
	}
	if port == "" && bare {
		port = defaultPort
	}
	if n, err := strconv.ParseUint(port, 10, 16); port != "" && (err != nil || n == 0) {
		return "", wire.Invalid("addr", "%.80q has a port out of range: give 1 to 65535", text)
	}
	base := url.URL{Scheme: u.Scheme, Host: strings.TrimSuffix(net.JoinHostPort(host, port), ":")}
	// The result is passed on in lists, and must read back as itself.
	path := strings.NewReplacer(",", "%2C", "@", "%40").Replace(u.EscapedPath())
	return base.String() + strings.TrimRight(path, "/"), nil
}
