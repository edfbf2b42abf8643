package bench

import (
	"fmt"
	"slices"
)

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
