module github.com/lockd/lockd/client/lockdpgx

go 1.23.0

require (
	github.com/jackc/pgx/v5 v5.7.6
	github.com/lockd/lockd/client v0.0.0-20270104045355-139d27e7a89d
	github.com/lockd/lockd/internal/lib v0.0.0-20270104045355-139d27e7a89d
)

require (
	github.com/cenkalti/backoff/v5 v5.0.2 // indirect
	github.com/coder/websocket v1.8.12 // indirect
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	github.com/jackc/puddle/v2 v2.2.2 // indirect
	github.com/philhofer/fwd v1.2.0 // indirect
	github.com/lockd/lockd/api/wire v0.0.0-20270104045355-139d27e7a89d // indirect
	github.com/tinylib/msgp v1.4.0 // indirect
	golang.org/x/crypto v0.37.0 // indirect
	golang.org/x/sync v0.13.0 // indirect
	golang.org/x/text v0.24.0 // indirect
)
