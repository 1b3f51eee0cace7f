module github.com/lockd/lockd/api/wire

go 1.23

require github.com/tinylib/msgp v1.4.0

require github.com/philhofer/fwd v1.2.0 // indirect
