package doctest

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	codeSpan = regexp.MustCompile("`[^`\n]*`")
	// Links and images, the definitions of references, and both in HTML.
	link      = regexp.MustCompile(`(?:\]\(|^\[[^\]^]+\]: +|\b(?:src|href)=")([^\s)"]+)`)
	heading   = regexp.MustCompile(`(?m)^#{1,6} +(.*\S)`)
	notInSlug = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN_ -]`)
)

// anchors returns those that GitHub gives to the page's headings.
func (p page) anchors() map[string]bool {
	found := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		anchor := slug
		for n := 1; found[anchor]; n++ {
			anchor = fmt.Sprintf("%s-%d", slug, n)
		}
		found[anchor] = true
	}
	return found
}

func (p page) resolves(t *testing.T, target string) bool {
	u, err := url.Parse(target)
	switch {
	case err != nil:
		return false
	case u.IsAbs():
		return true
	case u.Path == "":
		return p.anchors()[u.Fragment]
	}
	path := filepath.Join(filepath.Dir(p.path), u.Path)
	if _, err := os.Stat(path); err != nil {
		return false
	}
	return u.Fragment == "" || filepath.Ext(path) != ".md" || readPage(t, path).anchors()[u.Fragment]
}

func (p page) brokenLinks(t *testing.T) (broken []string) {
	for i, line := range strings.Split(codeSpan.ReplaceAllString(p.prose, ""), "\n") {
		for _, match := range link.FindAllStringSubmatch(line, -1) {
			if !p.resolves(t, match[1]) {
				broken = append(broken, fmt.Sprintf("%s:%d: %s leads nowhere", p.path, i+1, match[1]))
			}
		}
	}
	return broken
}

func TestLinksResolve(t *testing.T) {
	for _, p := range manual(t) {
		for _, problem := range p.brokenLinks(t) {
			t.Error(problem)
		}
	}
}

func TestBrokenLinksAreCaught(t *testing.T) {
	for text, want := range map[string]int{
		"[a](README.md) [b](docs) [c](https://example.com)": 0,
		"# 1. `Get`, twice\n[a](#1-get-twice)":              0,
		"# A\n# A\n[a](#a-1)":                               0,
		"`New[K](client)`\n```\nNew[K](client)\n```":        0,
		"[a](none.md) ![b](none.svg)":                       2,
		"[a](README.md#none)":                               1,
		"```sh\n# a\n```\n[a](#a)":                          1,
		"[a]: none.md\n<img src=\"none.svg\">":              2,
	} {
		if got := parsePage(filepath.Join(root, "page.md"), text).brokenLinks(t); len(got) != want {
			t.Errorf("%q: got %q, want %d broken links", text, got, want)
		}
	}
}
