package bench

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
)

// RatesMain is the main function of a driver's benchmark. It reads the flags -rounds and -rows, and
// calls report with the rows that they choose.
func RatesMain[R any](rounds int, rows []R, name func(R) string, report func(rows []R, rounds int) error) {
	var chosen regexp.Regexp
	flag.IntVar(&rounds, "rounds", rounds, "how many times to run each contender")
	flag.TextVar(&chosen, "rows", regexp.MustCompile(""), "run only the rows whose names match this `regexp`")
	flag.Parse()
	rows = slices.DeleteFunc(rows, func(r R) bool { return !chosen.MatchString(name(r)) })
	if err := report(rows, rounds); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// MedianRates has each contender move so many messages, in turns, round after round, and returns
// their median messages a second.
func MedianRates(contenders []Contender, messages, rounds int) (medians []float64, err error) {
	rates := make([][]float64, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders) // nobody always goes first
			sample, err := contenders[i].Measure(fmt.Sprint(messages, "x"))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", contenders[i].Name, err)
			}
			rates[i] = append(rates[i], 1e9/sample.Metrics[Time])
		}
	}
	for _, all := range rates {
		slices.Sort(all)
		medians = append(medians, (all[(rounds-1)/2]+all[rounds/2])/2)
	}
	return medians, nil
}
