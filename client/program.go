package client

import (
	"fmt"
	"net/url"
	"os"
	"path"
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockd/lockd/api/wire"
)

// A site has few frames of dependencies, so that a deep one leaves room for its caller.
const (
	siteFrames       = 4
	dependencyFrames = 2
)

// thisProcess gives each session the labels program, host and pid.
var thisProcess = sync.OnceValue(func() string {
	host, _ := os.Hostname() // without one, the label is left out
	return wire.NewProcess(programName, host, strconv.Itoa(os.Getpid()))
})

// program knows whose code a frame is, and what its file is called in its module.
//
// A file's path is that of the machine that built it, or else trimmed. A function's name
// begins with its package's import path in either case, and so tells where the module begins.
type program struct {
	module       string // the main one; empty if the build does not say
	mainPackage  string
	dependencies []string

	clientPackage, clientDir string
}

var thisProgram = sync.OnceValue(func() *program {
	_, file, _, _ := runtime.Caller(0)
	p := &program{clientPackage: reflect.TypeFor[program]().PkgPath(), clientDir: path.Dir(file)}
	if build, ok := debug.ReadBuildInfo(); ok {
		p.module, p.mainPackage = build.Main.Path, build.Path
		for _, dependency := range build.Deps {
			p.dependencies = append(p.dependencies, dependency.Path)
		}
	}
	return p
})

// site returns the site of a stack.
func (p *program) site(stack []runtime.Frame, libraries []string) string {
	nameInlinedClosures(stack)
	stack = slices.DeleteFunc(stack, func(frame runtime.Frame) bool { return p.isPlumbing(frame, libraries) })
	root := p.root(stack)
	var lines []string
	borrowed := 0
	for _, frame := range stack {
		file, own := p.fileOf(frame, root)
		if !own {
			borrowed++
		}
		if len(lines) < siteFrames && (own || borrowed <= dependencyFrames) {
			lines = append(lines, fmt.Sprintf("%s:%d %s", file, frame.Line, strings.ReplaceAll(path.Base(frame.Function), "%2e", ".")))
		}
	}
	return wire.CleanSite(strings.Join(lines, "\n"))
}

// closureName matches the name of a closure, and has that of the function that makes it.
var closureName = regexp.MustCompile(`(\.[^.\d][^.]*?(?:\[\.\.\.\])?)(?:\.func\d+|\.\d+|-range\d+)+$`)

// nameInlinedClosures gives a closure one name, whoever calls the function that makes it. Where
// that function is inlined, Go names the closure after each caller, as in main.main.Pay.func3.
// So small a function seldom has a second closure.
func nameInlinedClosures(stack []runtime.Frame) {
	for i, closure := range stack {
		match := closureName.FindStringSubmatch(closure.Function)
		if match == nil {
			continue
		}
		maker := slices.IndexFunc(stack, func(f runtime.Frame) bool { return f.File == closure.File && strings.HasSuffix(f.Function, match[1]) })
		if maker >= 0 && !strings.HasPrefix(closure.Function, stack[maker].Function) {
			stack[i].Function = stack[maker].Function + ".func1"
		}
	}
}

// isPlumbing reports whether a frame is of the standard library, of lockd or of libraries.
func (p *program) isPlumbing(frame runtime.Frame, libraries []string) bool {
	name := packageOf(frame)
	switch {
	case strings.HasSuffix(frame.File, "_test.go"):
		return false
	case path.Base(frame.File) == "_testmain.go", path.Dir(frame.File) == p.clientDir, isWithin(name, p.clientPackage):
		return true
	case slices.ContainsFunc(libraries, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
		return true
	}
	top, _, _ := strings.Cut(name, "/")
	return name != "main" && !strings.Contains(top, ".") && p.moduleOf(name) == ""
}

// root returns the main module's directory with a slash, if some frame shows it. A closure
// is believed last, since it may still be named after another package's function.
func (p *program) root(stack []runtime.Frame) (root string) {
	for _, frame := range stack {
		within, own := p.dirInModule(packageOf(frame))
		dir, fits := strings.CutSuffix(strings.TrimSuffix(path.Dir(frame.File), "/"), within)
		if !own || !fits {
			continue
		}
		root = dir + "/"
		if !strings.Contains(frame.Function, ".func") {
			break
		}
	}
	return root
}

// fileOf names a frame's file: from the root of the main module, or else by its import path.
func (p *program) fileOf(frame runtime.Frame, root string) (file string, own bool) {
	name, base := packageOf(frame), path.Base(frame.File)
	_, claimsOwn := p.dirInModule(name)
	file, inRoot := strings.CutPrefix(frame.File, root)
	switch {
	case claimsOwn && inRoot && root != "" && !strings.Contains(file, "@v"):
		return file, true
	case claimsOwn: // a closure from elsewhere
		dir, _, _ := strings.Cut(path.Base(path.Dir(frame.File)), "@")
		return dir + "/" + base, false
	case name == "main": // built from a list of files
		return base, true
	}
	return name + "/" + base, p.module == ""
}

// dirInModule returns where a package of the main module is in it, such as "/cmd/bank".
func (p *program) dirInModule(name string) (dir string, own bool) {
	if name == "main" {
		name = p.mainPackage
	}
	return strings.TrimPrefix(name, p.module), p.module != "" && p.moduleOf(name) == p.module
}

// moduleOf returns the module that a package is in, or nothing.
func (p *program) moduleOf(name string) (module string) {
	for _, candidate := range append([]string{p.module}, p.dependencies...) {
		if isWithin(name, candidate) && len(candidate) > len(module) {
			module = candidate
		}
	}
	return module
}

func isWithin(name, parent string) bool { return name == parent || strings.HasPrefix(name, parent+"/") }

// packageOf returns the import path of a frame's package, or of the one that it tests.
func packageOf(frame runtime.Frame) string {
	dir, function := path.Split(frame.Function)
	last, _, _ := strings.Cut(function, ".")
	last, _ = url.PathUnescape(last) // the linker has escaped its dots, and did so properly
	return dir + strings.TrimSuffix(last, "_test")
}
