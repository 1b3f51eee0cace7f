package api

import (
	"net/http"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

var (
	errNotWebSocket = wire.Invalid("Upgrade", "%s is a WebSocket: use a lockd client, or the REST calls", wire.StreamPath)

	errUpgradeDropped = wire.Invalid("Upgrade", "a proxy in front of lockd dropped the WebSocket upgrade. Have it pass WebSockets on; in nginx: "+
		"proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; "+
		"lockd's deploy directory has whole settings for nginx and HAProxy")
)

// checkUpgrade refuses a request that cannot become a WebSocket. A proxy that drops
// the upgrade leaves the handshake's other headers, which give it away.
func checkUpgrade(r *http.Request) *wire.Problem {
	connection := word(strings.Join(r.Header.Values("Connection"), ","))
	switch {
	case r.ProtoAtLeast(1, 1) && word(r.Header.Get("Upgrade")) == "websocket" && strings.Contains(connection, "upgrade"):
		return nil
	case r.Header.Get("Sec-WebSocket-Key") != "":
		return errUpgradeDropped
	}
	return errNotWebSocket
}
