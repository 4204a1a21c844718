package doctest

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const preludePath = "testdata/prelude.go"

// forms make a file of a sample. The first that parses is used.
var forms = []struct{ before, after string }{
	{"", ""}, // declarations
	{"func _() error {", "panic(0) }"},
	{"var _ = tiered.Config[int64, Product]{", "}"},
}

// A sample may leave names unused. A leading tab marks the rest of another error.
var tolerated = regexp.MustCompile(`declared and not used|imported (as \S+ )?and not used|^\t`)

// A compiler type-checks samples against the compiled packages.
type compiler struct {
	fset     *token.FileSet
	prelude  *ast.File
	header   string // the prelude, up to the end of its imports
	importer types.Importer
}

func newCompiler(t *testing.T) *compiler {
	t.Helper()
	text, err := os.ReadFile(preludePath)
	if err != nil {
		t.Fatal(err)
	}
	c := &compiler{fset: token.NewFileSet()}
	if c.prelude, err = parser.ParseFile(c.fset, preludePath, text, 0); err != nil {
		t.Fatal(err)
	}
	c.header = string(text[:c.fset.Position(c.prelude.Decls[0].End()).Offset]) + "\n"

	args := []string{"-export", "-deps"}
	for _, spec := range c.prelude.Imports {
		args = append(args, strings.Trim(spec.Path.Value, `"`))
	}
	exports := goList(t, "Export", args...)
	c.importer = importer.ForCompiler(c.fset, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, fmt.Errorf("%s does not import it", preludePath)
		}
		return os.Open(exports[path])
	})
	for _, problem := range c.check(c.prelude) {
		t.Error(problem)
	}
	return c
}

func (c *compiler) check(files ...*ast.File) (problems []string) {
	cfg := types.Config{Importer: c.importer, Error: func(err error) {
		if e, ok := errors.AsType[types.Error](err); !ok || !tolerated.MatchString(e.Msg) {
			problems = append(problems, err.Error())
		}
	}}
	_, _ = cfg.Check("sample", c.fset, files, nil) // Error has heard them all
	return problems
}

// parse returns a sample as a file whose positions are those of its page.
func (c *compiler) parse(path string, s sample) (file *ast.File, whole bool, err error) {
	code := fmt.Sprintf("\n//line %s:%d:1\n%s", path, s.line, s.code)
	if _, err := parser.ParseFile(c.fset, "", code, parser.PackageClauseOnly); err == nil {
		file, err = parser.ParseFile(c.fset, "", code, 0)
		return file, true, err
	}
	var failures []error
	for _, form := range forms {
		if file, err = parser.ParseFile(c.fset, "", c.header+form.before+code+form.after, 0); err == nil {
			return file, false, nil
		}
		failures = append(failures, err)
	}
	return nil, false, fmt.Errorf("not declarations, statements or settings:\n%w", errors.Join(failures...))
}

// compile returns what is wrong with the samples of a page. They form one
// package, so that each can use what another declares.
func (c *compiler) compile(p page) (problems []string) {
	var files []*ast.File
	for _, s := range p.samples {
		switch file, whole, err := c.parse(p.path, s); {
		case err != nil:
			problems = append(problems, err.Error())
		case whole:
			problems = append(problems, c.check(file)...)
		default:
			files = append(files, file)
		}
	}
	own := filepath.Join("testdata", strings.TrimSuffix(filepath.Base(p.path), ".md")+".go")
	if file, err := parser.ParseFile(c.fset, own, nil, 0); err == nil {
		files = append(files, file)
	} else if !errors.Is(err, os.ErrNotExist) {
		problems = append(problems, err.Error())
	}
	// Of two declarations of a name the first stands, so the prelude goes last.
	// It has been checked alone, and its errors here are those of being replaced.
	return append(problems, slices.DeleteFunc(c.check(append(files, c.prelude)...), func(problem string) bool {
		return strings.HasPrefix(problem, preludePath)
	})...)
}

func TestSamplesCompile(t *testing.T) {
	c := newCompiler(t)
	for _, p := range manual(t) {
		for _, problem := range c.compile(p) {
			t.Error(problem)
		}
	}

	t.Run("a wrong sample is caught", func(t *testing.T) {
		for _, code := range []string{
			`products.Fetch(ctx, 42)`,
			`products.Get(ctx, "42")`,
			`p := products.Get(ctx, 42)`,
			`unused := tiered.NoSuchThing`,
			`func f() { client.Stop() }`,
			`Lifetime: time.Minute,`,
			`products.Get(ctx, 42`,
			`package main; import "github.com/tiercache/tiercache/none"`,
			`package main; var _ = tiered.Forever`,
		} {
			problems := c.compile(parsePage("wrong.md", "Text\n\n  ```go\n"+code+"\n  ```\n"))
			if !strings.Contains(strings.Join(problems, "\n"), "wrong.md:4:") {
				t.Errorf("%s: got %q, want an error on line 4", code, problems)
			}
		}
	})
}
