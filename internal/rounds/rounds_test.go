package rounds_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mq/mq/internal/rounds"
)

func TestEachRoundBeginsWithTheNextContender(t *testing.T) {
	var turn float64
	note := func() float64 { turn++; return turn }
	assert.Equal(t, [][]float64{{1, 6, 8}, {2, 4, 9}, {3, 5, 7}}, rounds.Measure(rounds.Times(3), note, note, note))
}

func TestMedian(t *testing.T) {
	samples := []float64{9, 1, 2, 4}
	for n, want := range []float64{9, 5, 2, 3} {
		assert.Equal(t, want, rounds.Median(samples[:n+1]))
	}
	assert.Equal(t, []float64{9, 1, 2, 4}, samples, "the samples keep their order")
	assert.Equal(t, 3.0, rounds.MedianRatio([]float64{1, 30, 8}, []float64{1, 10, 2}))
}
