package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mq/mq/bench"
)

// A result is one contender's samples, one from each round.
type result struct {
	name    string
	samples []bench.Sample
}

func (r result) median(metric bench.Metric) float64 {
	values := make([]float64, len(r.samples))
	for i, sample := range r.samples {
		values[i] = sample.Metrics[metric]
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

const tableHeader = `| row | cpu | metric | mq | baseline | ratio | target | met | mq allocs/op | others |
|---|--:|---|--:|--:|--:|--:|---|--:|---|
`

// tableLines returns a line for each of the row's targets.
func tableLines(row bench.Row, cpu int, results []result) string {
	var lines strings.Builder
	subject, baselines := results[0], results[1:1+len(row.Baselines)]
	for _, target := range row.Targets {
		metric := target.Metric
		best := slices.MinFunc(baselines, func(a, b result) int { return cmp.Compare(a.median(metric), b.median(metric)) })
		var others []string
		for _, r := range results[1:] {
			if r.name != best.name {
				others = append(others, r.name+" "+figure(r.median(metric)))
			}
		}

		score, ratio, limit := subject.median(metric), "", figure(target.Most)
		if target.Absolute {
			limit += " " + string(metric)
		} else {
			score /= best.median(metric)
			ratio = figure(score)
		}
		var met string
		if judged := row.Parallel == (cpu > 1); judged && score <= target.Most {
			met = "yes"
		} else if judged {
			met = "**no**"
		}

		cells := []string{
			row.Name, strconv.Itoa(cpu), string(metric), figure(subject.median(metric)),
			best.name + " " + figure(best.median(metric)), ratio, "≤ " + limit, met,
			figure(subject.median(bench.Allocs)), strings.Join(others, ", "),
		}
		fmt.Fprintf(&lines, "| %s |\n", strings.Join(cells, " | "))
	}
	return lines.String()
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
