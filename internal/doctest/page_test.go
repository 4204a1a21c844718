package doctest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	root   = "../.."
	module = "github.com/tiercache/tiercache"
)

// A page is a Markdown file, split into code and the rest.
type page struct {
	path    string
	prose   string // with its code blocks blanked, so that lines keep their numbers
	samples []sample
}

// A sample is a block of Go, and the line of its page where it starts.
type sample struct {
	line int
	code string
}

func parsePage(path, text string) page {
	p := page{path: path}
	var (
		fence, language string
		block           sample
	)
	for i, line := range strings.Split(text, "\n") {
		trimmed := strings.TrimSpace(line)
		switch {
		case fence == "" && strings.HasPrefix(trimmed, "```"):
			info := strings.TrimLeft(trimmed, "`")
			fence = strings.TrimSuffix(trimmed, info)
			language, _, _ = strings.Cut(strings.TrimSpace(info), " ")
			block = sample{line: i + 2}
		case fence == "":
			p.prose += line
		case trimmed != fence:
			block.code += line + "\n"
		default:
			if fence = ""; language == "go" {
				p.samples = append(p.samples, block)
			}
		}
		p.prose += "\n"
	}
	return p
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return parsePage(path, string(text))
}

// manual returns the README and the pages under docs.
func manual(t *testing.T) []page {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	pages := []page{readPage(t, filepath.Join(root, "README.md"))}
	for _, path := range paths {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

// goList returns the value of field for each of the packages that args name.
func goList(t *testing.T, field string, args ...string) map[string]string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("go", append([]string{"list", "-f", "{{.ImportPath}}\t{{.Dir}}\t{{." + field + "}}"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	values := map[string]string{}
	for line := range strings.Lines(string(out)) {
		parts := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		values[parts[0]] = parts[2]
		// go test reuses a result until something that the test itself opened changes.
		if strings.HasPrefix(parts[0], module) {
			if _, err := os.ReadDir(parts[1]); err != nil {
				t.Fatal(err)
			}
		}
	}
	return values
}
