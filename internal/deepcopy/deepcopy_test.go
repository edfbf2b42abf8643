package deepcopy_test

import (
	"container/list"
	"container/ring"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/internal/deepcopy"
)

func tryCopy[T any](v T) (T, int, error) {
	return deepcopy.Copy(deepcopy.For(reflect.TypeFor[T]()), v)
}

// twice makes copyOf take a value the whole way of a message, and return a copy of a copy.
var twice bool

func copyOf[T any](t *testing.T, v T) T {
	t.Helper()
	copied, _, err := tryCopy(v)
	require.NoError(t, err)
	if twice {
		return copyAgain(t, copied)
	}
	return copied
}

func copyAgain[T any](t *testing.T, first T) T {
	t.Helper()
	second, _, err := deepcopy.Copy(deepcopy.For(reflect.TypeFor[T]()).Again(), first)
	require.NoError(t, err)
	return second
}

func TestFlat(t *testing.T) {
	type live struct {
		C   chan int
		F   func()
		Err error
		Mu  *sync.Mutex
	}
	type marked struct {
		_ [0]sync.Mutex
		N int
	}
	for _, v := range []any{1, "a", tick{}, login{}, [2]string{}, netip.Addr{}, live{}, marked{}, time.UTC, &sync.Mutex{}} {
		assert.True(t, deepcopy.For(reflect.TypeOf(v)).Flat(), "%T", v)
	}
	for _, v := range []any{[]byte{}, new(1), order{}, [1]any{}, struct{ sync.Mutex }{}} {
		assert.False(t, deepcopy.For(reflect.TypeOf(v)).Flat(), "%T", v)
	}
}

func TestNilAndEmptyStayApart(t *testing.T) {
	type value struct {
		NilSlice, Slice []int
		NilMap, Map     map[int]int
		Nil, TypedNil   any
	}
	v := value{Slice: []int{}, Map: map[int]int{}, TypedNil: (*int)(nil)}
	assert.Equal(t, v, copyOf(t, v))
}

func TestSpareCapacityIsNotShared(t *testing.T) {
	backing := []int{1, 2, 3}
	for length := range backing {
		assert.Equal(t, 9, append(copyOf(t, backing[:length]), 9)[length])
	}
	assert.Equal(t, []int{1, 2, 3}, backing)
}

// Processors such as MIPS fault if these bytes are read as words.
func TestArrayAtAnOddAddress(t *testing.T) {
	backing := []byte("0123456789abcdefghijklmn")
	for start := range 8 {
		id := (*[16]byte)(backing[start:])
		assert.Equal(t, id, copyOf(t, id))
	}
}

func TestStandardValues(t *testing.T) {
	type value struct {
		at     time.Time
		addr   netip.Addr
		amount *big.Int
	}
	v := value{time.Now(), netip.MustParseAddr("fe80::1%eth0"), big.NewInt(math.MaxInt64)}
	copied := copyOf(t, v)
	v.amount.SetInt64(2)

	assert.True(t, copied.at == v.at) //nolint:staticcheck // the location and the monotonic reading count too
	assert.True(t, copied.addr == v.addr)
	assert.Equal(t, int64(math.MaxInt64), copied.amount.Int64())
}

func TestCycles(t *testing.T) {
	t.Run("pointer", func(t *testing.T) {
		v := ring.New(3)
		copied := copyOf(t, v)
		assert.NotSame(t, v, copied)
		assert.Same(t, copied, copied.Next().Next().Next())
	})
	t.Run("map", func(t *testing.T) {
		v := map[string]any{}
		v["self"] = v
		copied := copyOf(t, v)
		copied["mark"] = true
		assert.Len(t, copied["self"], 2)
		assert.Len(t, v, 1)
	})
	t.Run("slice", func(t *testing.T) {
		type loop []loop
		v := make(loop, 2)
		v[1] = v
		copied := copyOf(t, v)
		assert.NotSame(t, &v[0], &copied[0])
		assert.Same(t, &copied[0], &copied[1][0])
	})
	t.Run("interface", func(t *testing.T) {
		v := new(any)
		*v = v
		copied := copyOf(t, v)
		assert.NotSame(t, v, copied)
		assert.Same(t, copied, *copied)
	})
}

func TestPointersIntoAValue(t *testing.T) {
	t.Run("list", func(t *testing.T) {
		type value struct{ list.List }
		v := new(value)
		v.PushBack(1)
		v.PushBack(2)
		for _, copied := range []*list.List{&copyOf(t, v).List, copyOf(t, &v.List), &new(copyOf(t, *v)).List} {
			var got []any
			for e := copied.Front(); e != nil && len(got) < 5; e = e.Next() {
				got = append(got, e.Value)
			}
			assert.Equal(t, []any{1, 2}, got)
			assert.NotSame(t, v.Front(), copied.Front())
		}
	})
	t.Run("slice", func(t *testing.T) {
		type tree struct {
			selected *tree
			children []tree
		}
		v := tree{children: make([]tree, 3)}
		v.selected = &v.children[2]
		copied := copyOf(t, v)
		assert.Same(t, &copied.children[2], copied.selected)
		assert.NotSame(t, v.selected, copied.selected)
	})
}

func TestMapKeys(t *testing.T) {
	t.Run("pointers", func(t *testing.T) {
		type boxed struct {
			p *int
			n int
		}
		type value struct {
			item    *int
			byPtr   map[*int]string
			byBoxed map[any]string
		}
		item := new(1)
		copied := copyOf(t, value{item, map[*int]string{item: "a"}, map[any]string{boxed{item, 2}: "b"}})
		assert.NotSame(t, item, copied.item)
		assert.Equal(t, "a", copied.byPtr[copied.item])
		assert.Equal(t, "b", copied.byBoxed[boxed{copied.item, 2}])
	})
	t.Run("NaN", func(t *testing.T) {
		var got []int
		for key, elem := range copyOf(t, map[float64][]int{math.NaN(): {1}, math.NaN(): {2}}) {
			assert.True(t, math.IsNaN(key))
			got = append(got, elem...)
		}
		assert.ElementsMatch(t, []int{1, 2}, got)
	})
}

func TestInterfaceTypes(t *testing.T) {
	v := big.NewInt(7)
	copied := copyOf[fmt.Stringer](t, v)
	v.SetInt64(8)
	assert.Equal(t, "7", copied.String())
	assert.Nil(t, copyOf[any](t, nil))
}

func TestWrongPlan(t *testing.T) {
	p := deepcopy.For(reflect.TypeFor[order]())
	_, _, err := deepcopy.Copy(p, 1)
	assert.ErrorContains(t, err, "another type")
	_, _, err = p.CopyAny(nil)
	assert.ErrorContains(t, err, "another type")
	_, err = p.CopyValue(reflect.ValueOf(new(1)).Elem())
	assert.ErrorContains(t, err, "another type")
}

func TestAllocations(t *testing.T) {
	// A small map is two allocations. A copy in an interface needs a box, unless it is flat or
	// shaped like a pointer.
	checkAllocations(t, tick{}, 0, 0)
	checkAllocations(t, login{User: "ada"}, 0, 0)
	checkAllocations(t, [2]string{"a", "b"}, 0, 0)
	checkAllocations(t, &login{}, 1, 1)
	checkAllocations(t, make([]byte, 1024), 1, 2)
	checkAllocations(t, newOrder(), 5, 6)

	race := debug.BuildSetting{Key: "-race", Value: "true"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, race) {
		return // the rest use pools, which then drop items at random
	}
	checkAllocations(t, newDocument(), 6, 6)
	checkAllocations(t, map[address]tick{{}: {}}, 2, 2)
	checkAllocations(t, newChain(100), 200, 200)
}

func checkAllocations[T any](t *testing.T, v T, direct, boxed int) {
	t.Helper()
	p := deepcopy.For(reflect.TypeFor[T]())
	inAny, addressable := any(v), reflect.ValueOf(&v).Elem()
	count := func(f func()) int { return int(testing.AllocsPerRun(50, f)) }
	assert.Equal(t, direct, count(func() { _, _, _ = deepcopy.Copy(p, v) }), "Copy of %T", v)
	assert.Equal(t, boxed, count(func() { _, _, _ = p.CopyAny(inAny) }), "CopyAny of %T", v)
	assert.Equal(t, boxed, count(func() { _, _ = p.CopyValue(addressable) }), "CopyValue of %T", v)
}
