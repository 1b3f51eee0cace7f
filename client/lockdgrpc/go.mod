module github.com/lockd/lockd/client/lockdgrpc

go 1.23.0

require (
	github.com/lockd/lockd/client v0.0.0-20270104045352-d9cb5389ea10
	google.golang.org/grpc v1.75.1
)

require (
	github.com/cenkalti/backoff/v5 v5.0.2 // indirect
	github.com/coder/websocket v1.8.12 // indirect
	github.com/philhofer/fwd v1.2.0 // indirect
	github.com/lockd/lockd/api/wire v0.0.0-20270104045352-d9cb5389ea10 // indirect
	github.com/lockd/lockd/internal/lib v0.0.0-20270104045352-d9cb5389ea10 // indirect
	github.com/tinylib/msgp v1.4.0 // indirect
	golang.org/x/net v0.41.0 // indirect
	golang.org/x/sys v0.33.0 // indirect
	golang.org/x/text v0.26.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20250707201910-8d1bb00bc6a7 // indirect
	google.golang.org/protobuf v1.36.6 // indirect
)
