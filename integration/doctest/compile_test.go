package doctest

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq/integration/internal/repo"
)

// A compiler checks each page as one package: its prelude, and a file for each block.
type compiler struct {
	fset     *token.FileSet
	imports  []string
	problems []string
}

// compile returns a line for each error in the Go blocks of the pages.
func compile(t *testing.T, preludes fs.FS, pages []*page) []string {
	c := &compiler{fset: token.NewFileSet()}
	packages := make([][]*ast.File, len(pages))
	for i, p := range pages {
		packages[i] = c.parsePage(p, preludes)
	}
	config := types.Config{Importer: importer.ForCompiler(c.fset, "gc", build(t, c.imports)), Error: c.report}
	for i, p := range pages {
		_, _ = config.Check(p.name, c.fset, packages[i], nil) // each error has gone to report
	}
	return c.problems
}

var unused = regexp.MustCompile(`(declared|imported( as \S+)?) and not used`)

func (c *compiler) report(err error) {
	if !unused.MatchString(err.Error()) {
		c.problems = append(c.problems, err.Error())
	}
}

func (c *compiler) parsePage(p *page, preludes fs.FS) (files []*ast.File) {
	var imports []*ast.ImportSpec
	name := strings.TrimSuffix(path.Base(p.name), ".md") + ".go"
	if source, err := fs.ReadFile(preludes, name); err == nil {
		prelude, err := c.parse(path.Join("testdata", name), string(source))
		if err != nil {
			c.report(err)
			return nil
		}
		files, imports = append(files, prelude), prelude.Imports
	}
	for _, block := range p.blocks {
		file, err := c.parseBlock(p.name, block)
		if err != nil {
			c.report(err)
			continue
		}
		addImports(file, imports)
		files = append(files, file)
	}
	return files
}

// addImports gives a file those of the imports that it does not have.
func addImports(file *ast.File, imports []*ast.ImportSpec) {
	for _, spec := range imports {
		if !slices.ContainsFunc(file.Imports, func(own *ast.ImportSpec) bool { return own.Path.Value == spec.Path.Value }) {
			file.Decls = slices.Insert(file.Decls, 0, ast.Decl(&ast.GenDecl{Tok: token.IMPORT, Specs: []ast.Spec{spec}}))
		}
	}
}

var leadingImports = regexp.MustCompile(`^(\s*import (\([^)]*\)|.*))*`)

// parseBlock reads a block as declarations, or else as statements. Both keep the page's lines.
func (c *compiler) parseBlock(name string, block excerpt) (*ast.File, *scanner.Error) {
	imports := leadingImports.FindString(block.text)
	head := fmt.Sprintf("package manual\n//line :%d:1\n%s", block.line, imports)
	if imports != "" {
		head += ";"
	}
	rest := block.text[len(imports):]
	file, asDeclarations := c.parse(name, head+rest)
	if asDeclarations == nil {
		return file, nil
	}
	file, asStatements := c.parse(name, head+"func _() error {"+rest+"return nil }")
	if asStatements != nil && asStatements.Pos.Line < asDeclarations.Pos.Line {
		return nil, asDeclarations // the reading that got further is the one that was meant
	}
	return file, asStatements
}

// parse notes what a file imports, or returns its first error.
func (c *compiler) parse(name, source string) (*ast.File, *scanner.Error) {
	file, err := parser.ParseFile(c.fset, name, source, parser.SkipObjectResolution)
	if list, ok := errors.AsType[scanner.ErrorList](err); ok {
		return nil, list[0]
	}
	for _, spec := range file.Imports {
		c.imports = append(c.imports, strings.Trim(spec.Path.Value, "\"`"))
	}
	return file, nil
}

// build compiles the packages in the repository's workspace, and returns a way to their export data.
func build(t *testing.T, packages []string) importer.Lookup {
	const format = `{{.ImportPath}} {{.Export}}`
	out, err := repo.Go(t, append([]string{"list", "-e", "-export", "-f", format, "--"}, packages...)...).Output()
	require.NoError(t, err)

	exports := make(map[string]string)
	for line := range strings.Lines(string(out)) {
		name, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[name] = file
	}
	return func(name string) (io.ReadCloser, error) {
		if exports[name] == "" {
			return nil, errors.New("it is not in the workspace, or does not build")
		}
		return os.Open(exports[name])
	}
}
