package mqtest

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

func TestShowValue(t *testing.T) {
	type part struct {
		Next *part
		note any
	}
	cases := map[string]any{
		`int(7)`:                           7,
		`string("a\n")`:                    "a\n",
		`[]uint8(2 bytes "hi")`:            []byte("hi"),
		`time.Duration(1s)`:                time.Second,
		`[]error(["oops", nil])`:           []error{errors.New("oops"), nil},
		`map[int]bool{2: true, 10: false}`: map[int]bool{10: false, 2: true},
		`*mqtest.part{Next: {Next: nil, note: 1.5}, note: nil}`: &part{Next: &part{note: 1.5}},
	}
	for want, value := range cases {
		assert.Equal(t, want, showValue(value))
	}
}

// The program may be writing to what a handle points to, and reading a map meanwhile is fatal.
func TestShowValueDoesNotLookIntoHandles(t *testing.T) {
	type cache struct {
		sync.Mutex
		entries map[string]int
	}
	type event struct{ Cache *cache }
	shared := &cache{entries: map[string]int{"a": 1}}
	assert.Equal(t, `mqtest.event{Cache: (*mqtest.cache)}`, showValue(event{shared}))
	assert.Equal(t, `(*mqtest.cache)`, showValue(shared))
}

func TestShowValueStaysShort(t *testing.T) {
	cycle := map[string]any{}
	cycle["a"], cycle["b"] = cycle, []any{cycle, cycle}
	for _, value := range []any{cycle, make([]int, 1e6), make([]byte, 1e6), strings.Repeat("é", 1e6)} {
		text := showValue(value)
		assert.Contains(t, text, "…")
		assert.Less(t, len(text), 2*valueWidth)
	}
}

func TestHistoryForgetsSettledMessages(t *testing.T) {
	bus := New(t)
	_, err := bus.Subscribe("n", func(m mq.Message[int]) error {
		if m.Attempt == 1 {
			return mq.RetryAfter(0, nil)
		}
		return nil
	})
	require.NoError(t, err)
	for range 3 * recentSteps / 100 {
		require.NoError(t, mq.Topic[int]("n").PublishBatch(t.Context(), bus.MQ, make([]int, 100)))
		bus.Settle()
	}
	assert.LessOrEqual(t, len(bus.history.trails), 2*recentSteps)
	assert.LessOrEqual(t, len(bus.history.recent), recentCalls)
	assert.Empty(t, bus.published.reserved)
}
