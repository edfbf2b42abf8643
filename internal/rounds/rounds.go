// Package rounds is how every benchmark here compares: the contenders run in interleaved rounds, so
// that a slow spell of the machine hits them all alike, and each is judged by its median.
package rounds

import (
	"iter"
	"slices"
)

// Interleave yields the number of a round and that of a contender, both from 0, for each contender in
// each round. Each round begins with the next contender, so that nobody always goes first. There is
// another round as long as more, such as a benchmark's Loop, says so.
func Interleave(more func() bool, contenders int) iter.Seq2[int, int] {
	return func(yield func(round, contender int) bool) {
		for round := 0; more(); round++ {
			for turn := range contenders {
				if !yield(round, (round+turn)%contenders) {
					return
				}
			}
		}
	}
}

// Times returns a function that reports true n times.
func Times(n int) func() bool {
	return func() bool { n--; return n >= 0 }
}

// Measure interleaves the contenders, and returns the samples of each, one from every round.
func Measure(more func() bool, contenders ...func() float64) [][]float64 {
	samples := make([][]float64, len(contenders))
	for _, i := range Interleave(more, len(contenders)) {
		samples[i] = append(samples[i], contenders[i]())
	}
	return samples
}

// Median returns the middle sample, or the mean of the middle two. There must be at least one.
func Median[T ~int64 | ~float64](samples []T) T {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// MedianRatio returns the median of the ratios of two contenders' samples, round by round.
func MedianRatio(over, under []float64) float64 {
	ratios := make([]float64, len(over))
	for i := range ratios {
		ratios[i] = over[i] / under[i]
	}
	return Median(ratios)
}
