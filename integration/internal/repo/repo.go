// Package repo is for tests that read the repository's files or build its programs.
package repo

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Root returns the repository's folder, for a test in a package directly below integration. It has
// the test run again after a change to any file, rather than pass from the go command's cache.
func Root(t *testing.T) string {
	here, err := os.Getwd()
	require.NoError(t, err)
	// The go command watches only paths that lead through the test's module, so this one is not cleaned.
	root := here + "/../.."
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	}))
	return root
}

// Go returns a go command that runs in the repository's workspace.
func Go(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = filepath.Clean(Root(t))
	cmd.Env = append(cmd.Environ(), "GOWORK="+filepath.Join(cmd.Dir, "go.work"))
	cmd.Stderr = t.Output()
	return cmd
}
