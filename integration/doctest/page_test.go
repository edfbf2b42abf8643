package doctest

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// A page is what can be checked in a Markdown file.
type page struct {
	name    string
	blocks  []excerpt // of Go
	links   []excerpt
	anchors map[string]bool
}

type excerpt struct {
	line int
	text string
}

var markdown = goldmark.New(goldmark.WithExtensions(extension.Table)).Parser()

func readPage(repo fs.FS, name string) (*page, error) {
	source, err := fs.ReadFile(repo, name)
	if err != nil {
		return nil, err
	}
	p := &page{name: name, anchors: make(map[string]bool)}
	return p, ast.Walk(markdown.Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		line := 1 + bytes.Count(source[:max(node.Pos(), 0)], []byte("\n"))
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			if string(node.Language(source)) == "go" {
				p.blocks = append(p.blocks, excerpt{line + 1, string(node.Lines().Value(source))})
			}
		case *ast.Link:
			p.links = append(p.links, excerpt{line, string(node.Destination)})
		case *ast.Image:
			p.links = append(p.links, excerpt{line, string(node.Destination)})
		case *ast.Heading:
			p.addAnchor(string(node.Lines().Value(source)))
		}
		return ast.WalkContinue, nil
	})
}

var punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)

// addAnchor names a heading as GitHub does.
func (p *page) addAnchor(heading string) {
	slug := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := slug
	for n := 1; p.anchors[anchor]; n++ {
		anchor = fmt.Sprintf("%s-%d", slug, n)
	}
	p.anchors[anchor] = true
}

// brokenLinks returns a line for each relative link that leads to no file, or to no heading in it.
func brokenLinks(repo fs.FS, pages []*page) (problems []string) {
	for _, p := range pages {
		for _, link := range p.links {
			if err := follow(repo, p.name, link.text); err != nil {
				problems = append(problems, fmt.Sprintf("%s:%d: %v", p.name, link.line, err))
			}
		}
	}
	return problems
}

func follow(repo fs.FS, from, link string) error {
	u, err := url.Parse(link)
	if err != nil || u.IsAbs() {
		return err
	}
	name := from
	if u.Path != "" {
		name = path.Join(path.Dir(from), u.Path)
	}
	if _, err := fs.Stat(repo, name); err != nil {
		return fmt.Errorf("there is no file %s", name)
	}
	if u.Fragment == "" || path.Ext(name) != ".md" {
		return nil
	}
	target, err := readPage(repo, name)
	if err == nil && !target.anchors[u.Fragment] {
		err = fmt.Errorf("%s has no heading #%s", name, u.Fragment)
	}
	return err
}
