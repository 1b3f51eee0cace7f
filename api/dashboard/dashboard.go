package dashboard

import (
	"embed"
	"net/http"
	"sync"

	"github.com/vearutop/statigz"
)

//go:embed dist
var dist embed.FS

// policy lets the page load its own files and call its own node, and nothing
// else. Under Trusted Types the browser refuses to parse a string as HTML, so a
// name or a key cannot become markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// files compresses the bundle on first use, so that a node whose dashboard
// nobody opens pays nothing for it.
var files = sync.OnceValue(func() http.Handler {
	return statigz.FileServer(dist, statigz.FSPrefix("dist"), statigz.EncodeOnInit)
})

// Handler serves the page at / and its files under /assets/. The page routes by
// the URL's fragment, so it needs no other path.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-cache") // so that an upgraded node's page shows at once
		files().ServeHTTP(w, r)
	})
}
