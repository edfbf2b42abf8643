package doctest

import (
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/integration/internal/repo"
)

func readPages(t *testing.T, repo fs.FS) (pages []*page) {
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md"} {
		names, err := fs.Glob(repo, pattern)
		require.NoError(t, err)
		for _, name := range names {
			p, err := readPage(repo, name)
			require.NoError(t, err)
			pages = append(pages, p)
		}
	}
	require.NotEmpty(t, pages)
	return pages
}

func TestGoBlocksCompile(t *testing.T) {
	files := os.DirFS(repo.Root(t))
	for _, problem := range compile(t, os.DirFS("testdata"), readPages(t, files)) {
		t.Error(problem)
	}
}

func TestLinksResolve(t *testing.T) {
	files := os.DirFS(repo.Root(t))
	for _, problem := range brokenLinks(files, readPages(t, files)) {
		t.Error(problem)
	}
}

// file joins lines, in which ' stands for a backquote.
func file(lines ...string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(strings.ReplaceAll(strings.Join(lines, "\n")+"\n", "'", "`"))}
}

func TestAWrongBlockIsNamedByPageAndLine(t *testing.T) {
	preludes := fstest.MapFS{"a.go": file(`package manual`, `import "github.com/mq/mq"`, `var m *mq.MQ`)}
	repo := fstest.MapFS{
		"docs/a.md": file(
			`'''go`,
			`import "time"`,
			``,
			`sub, err := m.Subscribe("a", handle, mq.WithTimeout(time.Second))`,
			`m.Publish("a", 1, mq.WithKey(7))`, // 5
			`'''`,
			`- In a list:`,
			`  '''go`,
			`  func handle(int) {}`,
			`  var _ = mq.WithNothing`, // 10
			`  '''`,
			`'''sh`,
			`not Go`,
			`'''`),
		"docs/b.md": file(
			`'''go`,
			`m.Close()`, // 2
			`'''`,
			`'''go`,
			`x := 1`,
			`y := )`, // 6
			`'''`,
			`'''go`,
			`func f() {`,
			`	x := )`, // 10
			`}`,
			`'''`,
			`'''go`,
			`import "github.com/mq/mq/nothing"`, // 14
			`'''`),
	}
	var places []string
	problems := compile(t, preludes, readPages(t, repo))
	for _, problem := range problems {
		places = append(places, strings.Join(strings.Split(problem, ":")[:2], ":"))
	}
	want := []string{"docs/a.md:5", "docs/a.md:10", "docs/b.md:2", "docs/b.md:6", "docs/b.md:10", "docs/b.md:14"}
	assert.ElementsMatch(t, want, places, problems)
}

func TestABrokenLinkIsNamedByPageAndLine(t *testing.T) {
	repo := fstest.MapFS{
		"README.md": file(
			`[good](docs/a.md#the-mqmeta-type-again) [twin](docs/a.md#twin-1) [folder](docs) [web](https://go.dev/x)`,
			`'f[T](x)' and [bad](docs/b.md)`,
			``,
			`| Table |`,
			`|---|`,
			`| [bad](docs/a.md#twin-2) |`),
		"docs/a.md": file(
			`# The 'mq.Meta' type, again`,
			`## Twin`,
			`## Twin`,
			`[good](../README.md) [good](#twin) [bad](#triplet)`,
			`![bad](chart.svg)`),
	}
	assert.Equal(t, []string{
		"README.md:2: there is no file docs/b.md",
		"README.md:6: docs/a.md has no heading #twin-2",
		"docs/a.md:4: docs/a.md has no heading #triplet",
		"docs/a.md:5: there is no file docs/chart.svg",
	}, brokenLinks(repo, readPages(t, repo)))
}
