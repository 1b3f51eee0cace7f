module github.com/lockd/lockd/client/lockdsql

go 1.23.0

require (
	github.com/lockd/lockd/client v0.0.0-20270104045356-ea6d596fab19
	github.com/lockd/lockd/internal/lib v0.0.0-20270104045356-ea6d596fab19
)

require (
	github.com/cenkalti/backoff/v5 v5.0.2 // indirect
	github.com/coder/websocket v1.8.12 // indirect
	github.com/philhofer/fwd v1.2.0 // indirect
	github.com/lockd/lockd/api/wire v0.0.0-20270104045356-ea6d596fab19 // indirect
	github.com/tinylib/msgp v1.4.0 // indirect
)
