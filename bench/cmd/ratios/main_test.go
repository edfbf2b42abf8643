package main

import (
	"errors"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/bench"
)

// scripted reports a fixed time, multiplied by the number of cores that it was given.
func scripted(name string, time float64) bench.Contender {
	return bench.Contender{Name: name, Run: func(b *testing.B) error {
		b.ReportMetric(time*float64(runtime.GOMAXPROCS(0)), string(bench.Time))
		b.ReportMetric(0, string(bench.Allocs))
		b.ReportMetric(time*10, string(bench.Memory))
		return nil
	}}
}

func testRows() []bench.Row {
	fail := func(*testing.B) error { return errors.New("lost one") }
	return []bench.Row{
		{Name: "faulty", Subject: bench.Contender{Name: "mq", Run: fail}},
		{
			Name:      "sound",
			Subject:   scripted("mq", 40),
			Baselines: []bench.Contender{scripted("slow", 400), scripted("fast", 100)},
			Others:    []bench.Contender{scripted("shown", 5)},
			Targets:   []bench.Target{{Metric: bench.Time, Most: 0.5}, {Metric: bench.Memory, Most: 300, Absolute: true}},
		},
	}
}

// TestMain lets the test binary stand in for the command, when measureApart starts it.
func TestMain(m *testing.M) {
	if !slices.Contains(os.Args, "-samples") {
		os.Exit(m.Run())
	}
	if err := run(os.Args[1:], fixed(testRows(), nil), nil, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func TestTableGoesOnPastAFailure(t *testing.T) {
	var out strings.Builder
	err := run([]string{"-rounds=2", "-benchtime=1ns"}, fixed(testRows(), nil), measureApart, &out)
	require.ErrorContains(t, err, "faulty/mq at -cpu 1: lost one")

	_, lines, _ := strings.Cut(out.String(), tableHeader)
	assert.Equal(t, `| sound | 1 | ns/op | 40.0 | fast 100 | 0.40 | ≤ 0.50 | yes | 0.00 | slow 400, shown 5.00 |
| sound | 1 | live-B | 400 | fast 1000 |  | ≤ 300 live-B | **no** | 0.00 | slow 4000, shown 50.0 |
| sound | 2 | ns/op | 80.0 | fast 200 | 0.40 | ≤ 0.50 |  | 0.00 | slow 800, shown 10.0 |
| sound | 2 | live-B | 400 | fast 1000 |  | ≤ 300 live-B |  | 0.00 | slow 4000, shown 50.0 |
`, lines)
}

// scoring returns a row whose ratio is a tenth of time.
func scoring(name string, time, most float64) bench.Row {
	return bench.Row{
		Name: name, Subject: scripted("mq", time), Baselines: []bench.Contender{scripted("peer", 10)},
		Targets: []bench.Target{{Metric: bench.Time, Most: most}},
	}
}

func TestChoiceAndOrderOfRows(t *testing.T) {
	first := []bench.Row{scoring("lenient", 100, 12)}
	wide := []bench.Row{scoring("won", 1, 0.5), scoring("lost", 20, 0.5)}
	for arg, want := range map[string][]string{
		"-table=first": {"lenient"},
		"-table=wide":  {"won", "lost"},
		"-table=all":   {"lenient", "won", "lost"},
		"-worst":       {"lost", "lenient", "won"},
	} {
		var out strings.Builder
		require.NoError(t, run([]string{"-rounds=1", "-benchtime=1ns", "-cpu=1", arg}, fixed(first, wide), measureHere, &out))
		_, lines, _ := strings.Cut(out.String(), tableHeader)
		var names []string
		for line := range strings.Lines(lines) {
			names = append(names, strings.Fields(line)[1])
		}
		assert.Equal(t, want, names, arg)
	}
}

func TestMedian(t *testing.T) {
	var r result
	for _, step := range [][2]float64{{9, 9}, {1, 5}, {2, 2}, {4, 3}} {
		r.Samples = append(r.Samples, bench.Sample{Metrics: map[bench.Metric]float64{bench.Time: step[0]}})
		assert.Equal(t, step[1], r.median(bench.Time))
	}
}

func TestBadArguments(t *testing.T) {
	for arg, want := range map[string]string{
		"-rounds=0":   "must be positive",
		"-cpu=1,x":    `"x" is not a positive number`,
		"-rows=none":  `no row matches "none"`,
		"-table=both": `"both" is not application, first, wide or all`,
		"sound":       "choose rows with -rows",
	} {
		assert.ErrorContains(t, run([]string{arg}, fixed(testRows(), nil), measureHere, new(strings.Builder)), want)
	}
}

func fixed(first, wide []bench.Row) tables {
	return func(uint64) (_, _, _ []bench.Row) { return nil, first, wide }
}
