package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mq/mq/bench"
	"github.com/mq/mq/internal/rounds"
)

// A result is one contender's samples, one from each round.
type result struct {
	Name    string
	Samples []bench.Sample
}

func (r result) median(metric bench.Metric) float64 {
	values := make([]float64, len(r.Samples))
	for i, sample := range r.Samples {
		values[i] = sample.Metrics[metric]
	}
	return rounds.Median(values)
}

const tableHeader = `| row | cpu | metric | mq | baseline | ratio | target | met | mq allocs/op | others |
|---|--:|---|--:|--:|--:|--:|---|--:|---|
`

// A line sets a row's results at one number of cores beside one of its targets.
type line struct {
	bench.Target
	row               string
	cpu               int
	judged            bool // the target is meant for this number of cores
	subject, baseline result
	others            []result
}

// linesOf returns a line for each metric that the row has a target for.
func linesOf(row bench.Row, cpu int, results []result) []line {
	var lines []line
	for _, target := range row.Targets {
		meant := func(t bench.Target) bool { return t.Metric == target.Metric && t.Parallel == (cpu > 1) }
		if !meant(target) && slices.ContainsFunc(row.Targets, meant) {
			continue
		}
		best := slices.MinFunc(results[1:1+len(row.Baselines)], func(a, b result) int {
			return cmp.Compare(a.median(target.Metric), b.median(target.Metric))
		})
		others := slices.DeleteFunc(slices.Clone(results[1:]), func(r result) bool { return r.Name == best.Name })
		lines = append(lines, line{target, row.Name, cpu, meant(target) && target.Most > 0, results[0], best, others})
	}
	return lines
}

// score is the figure that the target limits.
func (l line) score() float64 {
	if l.Absolute {
		return l.subject.median(l.Metric)
	}
	return l.subject.median(l.Metric) / l.baseline.median(l.Metric)
}

func (l line) met() bool { return l.score() <= l.Most }

// excess is the score as a share of the target, or 0 if there is none.
func (l line) excess() float64 {
	if l.Most == 0 {
		return 0
	}
	return l.score() / l.Most
}

func worstFirst(a, b line) int { return cmp.Compare(b.excess(), a.excess()) }

func (l line) cells() []string {
	ratio, limit := figure(l.score()), "≤ "+figure(l.Most)
	if l.Absolute {
		ratio, limit = "", limit+" "+string(l.Metric)
	} else if l.Most == 0 {
		limit = ""
	}
	var met string
	if l.judged && l.met() {
		met = "yes"
	} else if l.judged {
		met = "**no**"
	}
	named := func(r result) string { return r.Name + " " + figure(r.median(l.Metric)) }
	var others []string
	for _, r := range l.others {
		others = append(others, named(r))
	}
	return []string{
		l.row, strconv.Itoa(l.cpu), string(l.Metric), figure(l.subject.median(l.Metric)), named(l.baseline),
		ratio, limit, met, figure(l.subject.median(bench.Allocs)), strings.Join(others, ", "),
	}
}

func printLines(out io.Writer, lines []line) {
	for _, l := range lines {
		fmt.Fprintf(out, "| %s |\n", strings.Join(l.cells(), " | "))
	}
}

// figure writes v with no more decimals than are worth reading.
func figure(v float64) string {
	decimals := 0
	if math.Abs(v) < 10 {
		decimals = 2
	} else if math.Abs(v) < 100 {
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}
