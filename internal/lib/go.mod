module github.com/lockd/lockd/internal/lib

go 1.23
