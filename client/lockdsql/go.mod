module github.com/lockd/lockd/client/lockdsql

go 1.23.0

require (
	github.com/lockd/lockd/client v0.0.0-20270104041948-af30335f50db
	github.com/lockd/lockd/internal/lib v0.0.0-20270104041948-af30335f50db
)

require (
	github.com/cenkalti/backoff/v5 v5.0.2 // indirect
	github.com/coder/websocket v1.8.12 // indirect
	github.com/philhofer/fwd v1.2.0 // indirect
	github.com/lockd/lockd/api/wire v0.0.0-20270104041948-af30335f50db // indirect
	github.com/tinylib/msgp v1.4.0 // indirect
)
