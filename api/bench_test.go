package api_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon/daemontest"
)

// BenchmarkREST times an acquire and a release from 16 clients per core, against
// the same two requests to a Gin handler that does nothing.
func BenchmarkREST(b *testing.B) {
	b.Run("idle-gin", func(b *testing.B) {
		router := gin.New()
		router.POST("/v1/:call", func(c *gin.Context) { c.Status(http.StatusOK) })
		server := httptest.NewServer(router)
		defer server.Close()
		lockOverREST(b, server.URL, func(uint64) string { return someID })
	})
	for _, size := range []int{1, 3} {
		b.Run(fmt.Sprint("nodes=", size), func(b *testing.B) {
			url := daemontest.Start(b, size)[0].URL()
			lockOverREST(b, url, func(client uint64) string {
				s, _ := dial(b, url, nil)
				return s.do(s.opening(client, fmt.Sprint("key", client)))[0].Session.String()
			})
		})
	}
}

func lockOverREST(b *testing.B, url string, open func(client uint64) string) {
	var clients atomic.Uint64
	b.SetParallelism(16)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		number, client := clients.Add(1), &http.Client{Transport: new(http.Transport)}
		defer client.CloseIdleConnections()
		body := fmt.Sprintf(`{"session":%q,"key":"key%d"}`, open(number), number)
		for pb.Next() {
			for _, call := range []string{"/v1/acquire", "/v1/release"} {
				response, err := client.Post(url+call, "application/json", strings.NewReader(body))
				if err != nil || response.StatusCode != http.StatusOK {
					b.Errorf("%s: %v, %v", call, response, err)
					return
				}
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
		}
	})
}

// BenchmarkStream times an acquire and a release, with 256 sessions in step.
func BenchmarkStream(b *testing.B) {
	for _, size := range []int{1, 3} {
		b.Run(fmt.Sprint("nodes=", size), func(b *testing.B) {
			s, _ := dial(b, daemontest.Start(b, size)[0].URL(), nil)
			s.ctx = context.Background()
			var opens, acquires, releases []wire.Call
			for i := range uint64(256) {
				call := s.opening(i, fmt.Sprint("key", i))
				opens = append(opens, call)
				call.Open, call.Flags = nil, wire.Brief
				acquires = append(acquires, call)
				call.Op, call.Locks = wire.OpRelease, []wire.Claim{{Key: call.Locks[0].Key}}
				releases = append(releases, call)
			}
			s.do(opens...)
			b.ReportAllocs()
			b.ResetTimer()
			for done := 0; done < b.N; done += len(opens) {
				s.do(releases...)
				if problem := s.do(acquires...)[0].Problem; problem != nil {
					b.Fatal(problem)
				}
			}
		})
	}
}
