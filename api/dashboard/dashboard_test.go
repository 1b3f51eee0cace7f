package dashboard_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/dashboard"
	"github.com/lockd/lockd/api/wire"
)

func get(path string, header http.Header) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodGet, path, nil)
	request.Header = header
	response := httptest.NewRecorder()
	dashboard.Handler().ServeHTTP(response, request)
	return response
}

func TestEveryFileIsServedUnderAStrictPolicy(t *testing.T) {
	for path, kind := range map[string]string{
		"/":                    "text/html",
		"/assets/app.js":       "javascript",
		"/assets/app.css":      "text/css",
		"/assets/icon.svg":     "image/svg",
		"/assets/licenses.txt": "text/plain",
	} {
		response := get(path, nil)
		if got := response.Header().Get("Content-Type"); response.Code != http.StatusOK || !strings.Contains(got, kind) {
			t.Errorf("%s: status %d and type %q, want 200 and %s", path, response.Code, got, kind)
		}
		policy := response.Header().Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: the policy %q is not strict", path, policy)
		}
	}
}

func TestOnlyTheBundleIsServed(t *testing.T) {
	for _, path := range []string{"/assets/", "/assets/missing.js", "/assets/../../doc.go", "/web/package.json"} {
		if response := get(path, nil); response.Code != http.StatusNotFound {
			t.Errorf("%s: status %d, want 404", path, response.Code)
		}
	}
}

func TestTheBundleIsCompressedAndSentOnce(t *testing.T) {
	header := http.Header{"Accept-Encoding": {"gzip"}}
	first := get("/assets/app.js", header).Header()
	if got := first.Get("Content-Encoding"); got != "gzip" {
		t.Errorf("the encoding is %q, want gzip", got)
	}
	header.Set("If-None-Match", first.Get("ETag"))
	if again := get("/assets/app.js", header); again.Code != http.StatusNotModified {
		t.Errorf("asking again: status %d, want 304", again.Code)
	}
}

// The API gives a histogram's counts without its bounds.
func TestThePageKnowsTheBucketBounds(t *testing.T) {
	text, err := os.ReadFile("web/src/data/buckets.json")
	if err != nil {
		t.Fatal(err)
	}
	var millis []float64
	if err := json.Unmarshal(text, &millis); err != nil {
		t.Fatal(err)
	}
	same := func(ms float64, bound time.Duration) bool { return time.Duration(ms*1e6) == bound }
	if !slices.EqualFunc(millis, wire.BucketBounds[:], same) {
		t.Errorf("buckets.json has %v ms, but the nodes use %v", millis, wire.BucketBounds)
	}
}
