package waitgraph

import (
	"path"

	"github.com/lockd/lockd/api/wire"
)

// dialect is how advice speaks of concurrent work to the programmers of one language.
type dialect struct {
	task   string // work that runs beside its starter
	await  string // how to tell lockd that the starter waits for it
	inline string // how to run that work so that it can borrow
}

var (
	goDialect = dialect{"goroutine", "`client.Await(ctx, group.Wait)`, where ctx is the context that the work was given",
		"do that work on the holder's own goroutine"}
	pythonDialect     = dialect{"task", "`with lockd.waiting():` around its start and the wait", "do that work in the holder's own thread or task"}
	typeScriptDialect = dialect{"task", "`await waiting(() => ...)` around its start and the wait", "await that work directly"}
)

// dialectOf tells a site's language by its file. Without a site it is Go's.
func dialectOf(site string) dialect {
	frames := wire.Frames(site)
	if len(frames) == 0 {
		return goDialect
	}
	switch path.Ext(frames[0].File) {
	case ".py":
		return pythonDialect
	case ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx":
		return typeScriptDialect
	}
	return goDialect
}

// awaitAdvice tells how to make an uncertain wait certain.
func (d dialect) awaitAdvice() string {
	return "If it does wait for that work, say so with " + d.await + ", and lockd will break the deadlock. " +
		"If it does not, the wait ends when the holder is done."
}
