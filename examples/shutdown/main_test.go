//go:build unix

package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

const asProgram = "SHUTDOWN_EXAMPLE_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

// interrupt starts the real program, signals it after its first job, and returns the jobs it did.
func interrupt(t *testing.T, sig syscall.Signal, path string, names ...string) ([]string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"-file", path}, names...)...)
	cmd.Env = append(os.Environ(), asProgram+"=1")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var done []string
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if name, ok := strings.CutPrefix(lines.Text(), "done "); ok {
			if done = append(done, name); len(done) == 1 {
				require.NoError(t, cmd.Process.Signal(sig))
			}
		}
	}
	return done, cmd.Wait()
}

// runFor runs the program in fake time, stops it after d, and returns its output.
func runFor(t *testing.T, d time.Duration, path string, names ...string) string {
	t.Helper()
	var out strings.Builder
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), d)
		defer cancel()
		require.NoError(t, run(ctx, &out, path, names))
	})
	return out.String()
}

func TestLeftoversAreDoneFirstAtTheNextStart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "leftovers.json")
	require.Equal(t, "replaying 0 jobs\ndone a\ndone b\ndone c\nsaved 2 jobs\n",
		runFor(t, 120*time.Millisecond, path, "a", "b", "c", "d", "e"))
	require.Equal(t, "replaying 2 jobs\ndone d\ndone e\ndone f\nsaved 0 jobs\n", runFor(t, time.Hour, path, "f"))
	require.Equal(t, "replaying 0 jobs\nsaved 0 jobs\n", runFor(t, time.Hour, path))

	files, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, files, 1, "no temporary file is left")
}

func TestNoJobIsLostToSIGTERMOrToAKillDuringTheReplay(t *testing.T) {
	path := filepath.Join(t.TempDir(), "leftovers.json")
	var jobs []string
	for i := range 300 {
		jobs = append(jobs, strconv.Itoa(i))
	}
	done, err := interrupt(t, syscall.SIGTERM, path, jobs...)
	require.NoError(t, err)
	require.Less(t, len(done), len(jobs))

	_, err = interrupt(t, syscall.SIGKILL, path)
	require.ErrorContains(t, err, "killed")

	for line := range strings.Lines(runFor(t, time.Hour, path)) {
		if name, ok := strings.CutPrefix(line, "done "); ok {
			done = append(done, strings.TrimSpace(name))
		}
	}
	require.Equal(t, jobs, slices.Compact(done), "only the job that was cut short may repeat")
}

func TestAFileThatCannotBeReplayedIsKept(t *testing.T) {
	for content, cause := range map[string]string{
		`[{"id":`: "unexpected end of JSON",
		`[{"id":"1","topic":"jobs","subscription":"renamed","body":""}]`: `"renamed"`,
	} {
		path := filepath.Join(t.TempDir(), "leftovers.json")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		require.ErrorContains(t, run(t.Context(), io.Discard, path, nil), cause)
		kept, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, content, string(kept))
	}
}

func TestAJobThatFailsIsSavedToo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "leftovers.json")
	notAJob := `[{"id":"1","topic":"jobs","subscription":"worker","content_type":"text/plain","body":"aGk="}]`
	require.NoError(t, os.WriteFile(path, []byte(notAJob), 0o600))
	for range 2 {
		require.Equal(t, "replaying 1 jobs\nsaved 1 jobs\n", runFor(t, time.Hour, path))
	}
}

func TestAPathThatCannotBeWrittenFailsBeforeAnyWork(t *testing.T) {
	var out strings.Builder
	path := filepath.Join(t.TempDir(), "missing", "leftovers.json")
	require.ErrorIs(t, run(t.Context(), &out, path, []string{"a"}), os.ErrNotExist)
	require.Empty(t, out.String())
}
