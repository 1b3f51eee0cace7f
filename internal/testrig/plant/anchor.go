package plant

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Anchor is one marked place in the source.
type Anchor struct {
	Name string
	Kind string // skip, true, false, zero or negate
	File string
	Line int

	packageName string
	start, end  int // the offsets in File of the statement or value that it changes
}

const marker = "//plant:"

// Find returns the anchors in the Go files under root, tests aside. It is an error
// if one is malformed, marks nothing that its kind can change, or repeats a name.
func Find(root string) (anchors []Anchor, err error) {
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case entry.IsDir() || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		found, err := findInFile(path)
		anchors = append(anchors, found...)
		return err
	})
	byName := map[string]Anchor{}
	for _, a := range anchors {
		if first, repeated := byName[a.Name]; repeated {
			err = errors.Join(err, fmt.Errorf("%s:%d: the anchor %s is also at %s:%d", a.File, a.Line, a.Name, first.File, first.Line))
		}
		byName[a.Name] = a
	}
	return anchors, err
}

func findInFile(path string) (anchors []Anchor, err error) {
	source, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(source, []byte(marker)) {
		return nil, err
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	positions := files.File(file.Pos())
	for _, group := range file.Comments {
		for _, comment := range group.List {
			text, isAnchor := strings.CutPrefix(comment.Text, marker)
			if !isAnchor {
				continue
			}
			a := Anchor{File: path, Line: positions.Line(comment.Pos()), packageName: file.Name.Name}
			a.Kind, a.Name, _ = strings.Cut(text, " ")
			if _, known := forms[a.Kind]; !known || len(strings.Fields(text)) != 2 {
				return nil, fmt.Errorf("%s:%d: write an anchor as %sKIND NAME, where KIND is skip, true, false, zero or negate", path, a.Line, marker)
			}
			target := targetOf(a, file, positions)
			if target == nil {
				return nil, fmt.Errorf("%s:%d: nothing begins on this line that %s%s can change", path, a.Line, marker, a.Kind)
			}
			a.start, a.end = positions.Offset(target.Pos()), positions.Offset(target.End())
			anchors = append(anchors, a)
		}
	}
	return anchors, nil
}

// targetOf returns what an anchor changes, or nil. Of the things that begin on its
// line, that is the outermost that suits its kind.
func targetOf(a Anchor, file *ast.File, positions *token.File) ast.Node {
	for node := range ast.Preorder(file) {
		if positions.Line(node.Pos()) != a.Line {
			continue
		}
		if a.Kind == "skip" && canSkip(node) {
			return node
		}
		if value := valueOf(node); a.Kind != "skip" && value != nil {
			return value
		}
	}
	return nil
}

func canSkip(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.AssignStmt:
		return node.Tok != token.DEFINE
	case *ast.ExprStmt, *ast.IncDecStmt, *ast.SendStmt, *ast.GoStmt, *ast.DeferStmt, *ast.BranchStmt, *ast.ReturnStmt,
		*ast.IfStmt, *ast.ForStmt, *ast.RangeStmt, *ast.SwitchStmt:
		return true
	}
	return false
}

// valueOf returns the one condition or value that node has, or nil.
func valueOf(node ast.Node) ast.Expr {
	var values []ast.Expr
	switch node := node.(type) {
	case *ast.IfStmt:
		return node.Cond
	case *ast.ForStmt:
		return node.Cond
	case *ast.KeyValueExpr:
		return node.Value
	case *ast.CaseClause:
		values = node.List
	case *ast.AssignStmt:
		values = node.Rhs
	case *ast.ReturnStmt:
		values = node.Results
	}
	if len(values) != 1 {
		return nil
	}
	return values[0]
}
