package stackmark_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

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
