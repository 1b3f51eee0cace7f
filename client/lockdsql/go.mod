module github.com/lockd/lockd/client/lockdsql

go 1.23.0

require (
	github.com/lockd/lockd/client v0.0.0-20270102152226-c19aacac423a
	github.com/lockd/lockd/internal/lib v0.0.0-20270102152226-c19aacac423a
)
