// Package bench times mq beside its peers. It is a module of its own, so that the peers stay out
// of users' builds.
//
// Each [Row] is declared once, in applicationrun.go, rows.go or wide.go, and serves both commands:
//
//	go test ./bench -bench .      # every contender of every row, as plain benchmarks
//	go run ./bench/cmd/ratios     # interleaved runs, as a table of ratios beside their targets
//
// A delivery is timed from the first publish until the last handler has done its work, and fails
// unless each subscriber got exactly the messages that it should.
package bench

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"testing"
)

// A Metric is something that a run measures, named as the testing package prints it. Less is better.
type Metric string

// Every run measures Time and Allocs. The others are reported by the rows that have a target for them.
const (
	Time      Metric = "ns/op"
	Allocs    Metric = "allocs/op"
	Memory    Metric = "live-B"
	Processor Metric = "cpu-ns/op" // of all threads together
	Latency   Metric = "p99-ns"    // from a publish to one of its handlers
)

// A Row is one workload, those who run it, and what mq must reach.
type Row struct {
	Name      string
	Subject   Contender   // what the targets judge
	Baselines []Contender // ratios are to the best of these
	Others    []Contender // run only to be shown
	Targets   []Target
}

// A Target is the most that the subject may score on a metric.
type Target struct {
	Metric   Metric
	Most     float64 // 0 for a metric that is only shown
	Absolute bool    // Most is in the metric's unit, and not a ratio to the baseline
	Parallel bool    // it is meant for two cores or more, rather than for one
}

// A Contender is one way to do a row's work.
type Contender struct {
	Name string
	Run  Workload
}

// A Workload does its work b.N times, and returns an error if the outcome was wrong.
type Workload func(b *testing.B) error

// Contenders returns everyone who runs the row, the subject first.
func (r Row) Contenders() []Contender {
	return slices.Concat([]Contender{r.Subject}, r.Baselines, r.Others)
}

func (r Row) beside(others []Contender) Row {
	r.Others = others
	return r
}

func (r Row) heldTo(targets []Target) Row {
	r.Targets = targets
	return r
}

// A Sample is the outcome of one run.
type Sample struct {
	Iterations int
	Metrics    map[Metric]float64
}

// Measure runs c outside of go test's own loop. benchtime is written as for go test: "1s" or "100x".
// It sets the testing package's flags, so calls must not overlap.
func (c Contender) Measure(benchtime string) (Sample, error) {
	testing.Init()
	setting := flag.Lookup("test.benchtime").Value
	defer setting.Set(setting.String()) //nolint:errcheck // the value came from the flag itself
	if err := setting.Set(benchtime); err != nil {
		return Sample{}, fmt.Errorf("benchtime %q: %w", benchtime, err)
	}

	var err error
	result := testing.Benchmark(func(b *testing.B) {
		if err = c.Run(b); err != nil {
			b.FailNow()
		}
	})
	if err != nil {
		return Sample{}, err
	}
	n := float64(result.N)
	metrics := map[Metric]float64{Time: float64(result.T) / n, Allocs: float64(result.MemAllocs) / n}
	for name, value := range result.Extra {
		metrics[Metric(name)] = value
	}
	return Sample{result.N, metrics}, nil
}

// timed measures work and nothing before or after it.
func timed(b *testing.B, work func() error) error {
	b.ReportAllocs()
	runtime.GC() // so that the work does not pay for its setup's garbage
	b.ResetTimer()
	defer b.StopTimer()
	return work()
}

// liveBytes returns the size of the reachable heap and of the goroutines' stacks.
func liveBytes() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool takes two cycles to empty
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}
