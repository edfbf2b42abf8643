package deepcopy_test

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/internal/deepcopy"
)

const mebibyte = 1 << 20

func tryCopyAny(v any) (any, int, error) { return deepcopy.For(reflect.TypeOf(v)).CopyAny(v) }

func TestSizeLimitIsExact(t *testing.T) {
	text := strings.Repeat("a", deepcopy.MaxSize-int(reflect.TypeFor[string]().Size())+1)
	_, size, err := tryCopy(text[1:])
	require.NoError(t, err)
	assert.Equal(t, deepcopy.MaxSize, size)

	_, _, err = tryCopy(text)
	require.ErrorIs(t, err, deepcopy.ErrTooLarge)
	assert.EqualError(t, err, "mq: value too large: more than 64 MiB")
}

func TestTooLargeIsRefusedWithLittleMemory(t *testing.T) {
	chunk := make([]byte, mebibyte)
	text := string(chunk)
	byNumber := map[int8][]byte{}
	for i := range int8(65) {
		byNumber[i] = chunk
	}
	type wide[T any] = [64]*T
	fan := new(wide[wide[wide[wide[wide[wide[int]]]]]])
	fill(fan, fill(new(wide[wide[wide[wide[wide[int]]]]]), fill(new(wide[wide[wide[wide[int]]]]),
		fill(new(wide[wide[wide[int]]]), fill(new(wide[wide[int]]), new(wide[int]))))))

	for name, v := range map[string]any{
		"one slice":         make([]byte, deepcopy.MaxSize),
		"many slices":       slices.Repeat([][]byte{chunk}, 65),
		"flat array":        [65]string(slices.Repeat([]string{text}, 65)),
		"interfaces":        slices.Repeat([]any{text}, 65),
		"map":               byNumber,
		"exponential paths": fan,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := tryCopyAny(v)
		runtime.ReadMemStats(&after)
		require.ErrorIs(t, err, deepcopy.ErrTooLarge, name)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4*mebibyte), name)
	}
}

func fill[T any](array *[64]*T, with *T) *[64]*T {
	for i := range array {
		array[i] = with
	}
	return array
}

func TestLargeValueIsCopiedWhole(t *testing.T) {
	v := []any{newOrder(), map[string][]byte{"a": make([]byte, 3*mebibyte)}, new([]int{1}), newChain(3)}
	copied := copyOf(t, v)
	assert.True(t, reflect.DeepEqual(v, copied))
	assertNothingShared(t, reflect.ValueOf(v), reflect.ValueOf(copied))
}

func TestDepthLimitIsExact(t *testing.T) {
	type box struct {
		inner any
		data  []byte
	}
	nest := func(innermost any, wrap func(any) any) func(int) any {
		return func(levels int) any {
			v := innermost
			for range levels {
				v = wrap(v)
			}
			return v
		}
	}
	for name, build := range map[string]func(levels int) any{
		"list":          func(levels int) any { return newChain(levels) },
		"list by value": func(levels int) any { return *newChain(levels) },
		"slices":        nest(1, func(v any) any { return []any{v} }),
		"maps":          nest(1, func(v any) any { return map[string]any{"": v} }),
		"interfaces":    nest(1, func(v any) any { return box{inner: v, data: []byte{1}} }),
	} {
		copied, _, err := tryCopyAny(build(deepcopy.MaxDepth))
		require.NoError(t, err, name)
		_, _, err = tryCopyAny(copied)
		require.NoError(t, err, name)
		_, _, err = deepcopy.For(reflect.TypeOf(copied)).Again().CopyAny(copied)
		require.NoError(t, err, name)

		_, _, err = tryCopyAny(build(deepcopy.MaxDepth + 1))
		require.ErrorIs(t, err, deepcopy.ErrTooLarge, name)
		assert.EqualError(t, err, "mq: value too large: more than 10000 levels deep", name)
	}
}

func TestDeepKeyIsRefused(t *testing.T) {
	var key any
	for range deepcopy.MaxDepth + 1 {
		key = [1]any{key}
	}
	_, _, err := tryCopy(map[any]bool{key: true})
	assert.ErrorIs(t, err, deepcopy.ErrTooLarge)
}

func TestDepthIsTheShortestWay(t *testing.T) {
	byNumber := map[int]*link{}
	for node := newChain(2 * deepcopy.MaxDepth); node != nil; node = node.Next {
		byNumber[len(byNumber)] = node
	}
	copied := copyOf(t, byNumber)
	assert.Same(t, copied[1], copied[0].Next)
}

func TestExponentialPathsAreCopiedOnce(t *testing.T) {
	type fork struct{ left, right any }
	for name, join := range map[string]func(any) any{
		"pointers":   func(v any) any { return &fork{v, v} },
		"interfaces": func(v any) any { return fork{v, v} },
		"slices":     func(v any) any { return []any{v, v} },
		"maps":       func(v any) any { return map[int]any{0: v, 1: v} },
	} {
		var v any
		for range 200 {
			v = join(v)
		}
		_, size, err := tryCopyAny(v)
		require.NoError(t, err, name)
		assert.Less(t, size, 200*200, name)
	}
}
