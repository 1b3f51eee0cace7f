module github.com/lockd/lockd/client

go 1.23

require (
	github.com/cenkalti/backoff/v5 v5.0.2
	github.com/coder/websocket v1.8.12
	github.com/lockd/lockd/api/wire v0.0.0-20270104041945-9bad6a953713
	github.com/lockd/lockd/internal/lib v0.0.0-20270104041945-9bad6a953713
)

require (
	github.com/philhofer/fwd v1.2.0 // indirect
	github.com/tinylib/msgp v1.4.0 // indirect
)
