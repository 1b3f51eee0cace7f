module github.com/lockd/lockd/client/lockdotel

go 1.23.0

require (
	github.com/lockd/lockd/api/wire v0.0.0-20270104045355-8e93a5dfad44
	github.com/lockd/lockd/client v0.0.0-20270104045355-8e93a5dfad44
	go.opentelemetry.io/otel v1.38.0
	go.opentelemetry.io/otel/trace v1.38.0
)

require (
	github.com/cenkalti/backoff/v5 v5.0.2 // indirect
	github.com/coder/websocket v1.8.12 // indirect
	github.com/go-logr/logr v1.4.3 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/philhofer/fwd v1.2.0 // indirect
	github.com/lockd/lockd/internal/lib v0.0.0-20270104045355-8e93a5dfad44 // indirect
	github.com/tinylib/msgp v1.4.0 // indirect
	go.opentelemetry.io/auto/sdk v1.1.0 // indirect
	go.opentelemetry.io/otel/metric v1.38.0 // indirect
)
