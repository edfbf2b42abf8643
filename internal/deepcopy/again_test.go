package deepcopy_test

import (
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/internal/deepcopy"
)

func TestAgainKeepsEveryPromise(t *testing.T) {
	twice = true
	defer func() { twice = false }()
	for _, test := range []func(*testing.T){
		TestNilAndEmptyStayApart, TestSpareCapacityIsNotShared, TestStandardValues,
		TestCycles, TestPointersIntoAValue, TestMapKeys,
		TestInterfaceTypes, TestLargeValueIsCopiedWhole, TestDepthIsTheShortestWay,
		TestCollectorSeesJustThePointers, TestRoomOfDeletedEntriesIsNotCopied, TestHandlesPassAsTheyAre,
		TestWhatOnlyLooksLikeAHandleIsCopied, TestValuesWithUnusualPointers, TestLocksInACopyAreFree,
		TestOnceStaysDone, TestCondAndPoolStartAfresh,
		TestContainersOfSyncAndAtomic, TestBuilderCanBeWrittenTo,
	} {
		test(t)
	}
}

var freshTypes atomic.Int64

// freshPlan returns a plan that has copied nothing yet, and what puts two values into its type.
func freshPlan() (*deepcopy.Plan, func(a, b any) any) {
	typ := reflect.StructOf([]reflect.StructField{{Name: fmt.Sprint("F", freshTypes.Add(1)), Type: reflect.TypeFor[[2]any]()}})
	return deepcopy.For(typ), func(a, b any) any {
		v := reflect.New(typ).Elem()
		v.Field(0).Set(reflect.ValueOf([2]any{a, b}))
		return v.Interface()
	}
}

func unwrap(v any) (a, b any) {
	pair := reflect.ValueOf(v).Field(0).Interface().([2]any)
	return pair[0], pair[1]
}

func TestAgainKeepsTheFirstAliasingOfItsPlan(t *testing.T) {
	links, large := make([]link, 2), make([]byte, 40*mebibyte) // which fits once, but not twice
	table, number := map[string]any{"a": 1}, new(1)
	for name, pair := range map[string][2]any{
		"pointer": {number, number}, "slice": {links, links}, "map": {table, table},
		"anchor": {links, &links[0]}, "large": {&large, &large},
	} {
		p, wrap := freshPlan()
		for _, v := range []any{wrap(new(1), new(1)), wrap(pair[0], pair[1]), wrap(new(1), new(1))} {
			first, _, err := p.CopyAny(v)
			require.NoError(t, err, name)
			second, _, err := p.Again().CopyAny(first)
			require.NoError(t, err, name)

			addresses := func(v any) (uintptr, uintptr) {
				a, b := unwrap(v)
				return reflect.ValueOf(a).Pointer(), reflect.ValueOf(b).Pointer()
			}
			a, b := addresses(v)
			firstA, _ := addresses(first)
			secondA, secondB := addresses(second)
			assert.Equal(t, a == b, secondA == secondB, name)
			assert.NotEqual(t, firstA, secondA, name)
			runtime.KeepAlive(first)
		}
	}
}

func TestAgainKeepsAPointerBackToTheValue(t *testing.T) {
	type guarded struct {
		sync.Mutex
		self *guarded
	}
	v := new(guarded)
	v.self = v
	copied := copyAgain(t, copyOf(t, v))
	assert.Same(t, copied, copied.self)
}

func TestAgainSurvivesACycleThatItWasNotToldOf(t *testing.T) {
	p, wrap := freshPlan()
	loop := new(link)
	loop.Next = loop
	copied, _, err := p.Again().CopyAny(wrap(loop, nil))
	require.NoError(t, err)
	got, _ := unwrap(copied)
	assert.NotSame(t, loop, got)
	assert.Same(t, got, got.(*link).Next)
}

func TestRoomOfDeletedEntriesIsNotCopied(t *testing.T) {
	v := mapOf(50_000, func() string { return "" })
	clear(v)
	v["a"] = "b"
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	assert.Equal(t, map[string]string{"a": "b"}, copyOf(t, v))
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(mebibyte/4))
}
