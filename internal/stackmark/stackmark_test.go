package stackmark_test

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/internal/stackmark"
)

func TestFindReadsWhatRunWrote(t *testing.T) {
	for _, mark := range []uint64{1, 2, 3, 4, 16, 27, 50_000, math.MaxUint64} {
		var found []uint64
		stackmark.Run(mark, func() { found = stackmark.Find() })
		assert.Equal(t, []uint64{mark}, found)
	}
	assert.Empty(t, stackmark.Find())
}

func TestNestedMarksUnderADeepStack(t *testing.T) {
	var descend func(depth int) []uint64
	descend = func(depth int) []uint64 {
		if depth == 0 {
			return stackmark.Find()
		}
		return descend(depth - 1)
	}
	var found []uint64
	stackmark.Run(12, func() {
		stackmark.Run(64, func() { found = descend(5000) })
	})
	assert.Equal(t, []uint64{64, 12}, found)
}

func TestAMarkStaysOnItsGoroutine(t *testing.T) {
	found := make(chan []uint64)
	stackmark.Run(7, func() {
		go func() { found <- stackmark.Find() }()
		assert.Empty(t, <-found)
	})
}

func TestMarksSurviveProfileGuidedInlining(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles the package again")
	}
	profile, err := os.Create(filepath.Join(t.TempDir(), "cpu.pprof"))
	require.NoError(t, err)
	require.NoError(t, pprof.StartCPUProfile(profile))
	for i := range uint64(2_000_000) {
		stackmark.Run(1<<40+i, func() {})
	}
	pprof.StopCPUProfile()
	require.NoError(t, profile.Close())

	// Unlike -pgo, the compiler's own flag leaves the standard library as it is cached.
	out, err := exec.CommandContext(t.Context(), "go", "test", "-short", "-gcflags=-pgoprofile="+profile.Name(), ".").CombinedOutput()
	assert.NoError(t, err, "%s", out)
}

func TestTracesOfOnePlaceAreShared(t *testing.T) {
	var traces [][]byte
	for _, mark := range []uint64{1, 50_000} {
		stackmark.Run(mark, func() { traces = append(traces, stackmark.Trace()) })
	}
	assert.Same(t, &traces[0][0], &traces[1][0])
	assert.Regexp(t, `^goroutine.*\n.*TestTracesOfOnePlaceAreShared.func1\(...\)\n\t.*stackmark_test.go:\d+\n`, string(traces[0]))
	assert.NotEqual(t, traces[0], stackmark.Trace())
}
