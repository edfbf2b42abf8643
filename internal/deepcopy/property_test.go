package deepcopy_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/internal/deepcopy"
)

// A generator makes random types, and values of them in which nothing is referred to twice.
type generator struct {
	*rand.Rand
	size int // of what the values made so far refer to
}

func newGenerator(seed uint64) *generator { return &generator{Rand: rand.New(rand.NewPCG(seed, 0))} }

var (
	keyTypes  = typesOf("", 0, int64(0), uint64(0), uint8(0), 0.0, address{})
	leafTypes = append(typesOf(true, struct{}{}, [3]byte{}, [2]int32{}, complex64(0), link{}), keyTypes...)
)

func typesOf(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

func (g *generator) newType(depth int) reflect.Type {
	if depth <= 0 {
		return leafTypes[g.IntN(len(leafTypes))]
	}
	inner := func() reflect.Type { return g.newType(depth - 1 - g.IntN(2)) }
	switch g.IntN(7) {
	case 0:
		return reflect.PointerTo(inner())
	case 1:
		return reflect.SliceOf(inner())
	case 2:
		return reflect.ArrayOf(g.IntN(3), inner())
	case 3:
		return reflect.MapOf(keyTypes[g.IntN(len(keyTypes))], inner())
	case 4:
		return reflect.TypeFor[any]()
	default:
		fields := make([]reflect.StructField, 1+g.IntN(4))
		for i := range fields {
			fields[i] = reflect.StructField{Name: fmt.Sprint("f", i), PkgPath: "unexported", Type: inner()}
		}
		return reflect.StructOf(fields)
	}
}

func (g *generator) newValue(t reflect.Type, depth int) reflect.Value {
	v := reflect.New(t).Elem()
	g.size += int(t.Size())
	g.fill(v, depth)
	return v
}

func (g *generator) newConcreteValue(depth int) reflect.Value {
	for {
		if t := g.newType(depth); t.Kind() != reflect.Interface {
			return g.newValue(t, depth+1)
		}
	}
}

func (g *generator) fill(v reflect.Value, depth int) {
	v = reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(g.Int64())
	case v.CanUint():
		v.SetUint(g.Uint64())
	case v.CanFloat():
		v.SetFloat(g.Float64())
	case v.CanComplex():
		v.SetComplex(complex(g.Float64(), 1))
	case kind == reflect.Bool:
		v.SetBool(g.IntN(2) == 0)
	case kind == reflect.String:
		v.SetString(strings.Repeat("s", g.IntN(20)))
		g.size += v.Len()
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			g.fill(field, depth)
		}
	case kind == reflect.Array:
		for i := range v.Len() {
			g.fill(v.Index(i), depth)
		}
	case depth > 0 && g.IntN(8) > 0:
		g.fillReference(v, depth-1)
	}
}

func (g *generator) fillReference(v reflect.Value, depth int) {
	switch t := v.Type(); t.Kind() {
	case reflect.Pointer:
		v.Set(g.newValue(t.Elem(), depth).Addr())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(t, 0, g.IntN(6)))
		for range g.IntN(4) {
			v.Set(reflect.Append(v, g.newValue(t.Elem(), depth)))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		g.size += 48
		for range g.IntN(12) {
			before := g.size
			if key := g.newValue(t.Key(), 0); v.MapIndex(key).IsValid() {
				g.size = before
			} else {
				v.SetMapIndex(key, g.newValue(t.Elem(), depth))
			}
		}
	default:
		if scalars := typesOf("", 0.0, true, 0); g.IntN(2) == 0 {
			v.Set(g.newValue(scalars[g.IntN(len(scalars))], 0))
			return
		}
		// A struct of two fields is always boxed.
		pair := reflect.StructOf([]reflect.StructField{
			{Name: "A", Type: g.newType(depth)},
			{Name: "B", Type: reflect.TypeFor[int]()},
		})
		if g.IntN(2) == 0 {
			v.Set(g.newValue(pair, depth))
		} else {
			v.Set(g.newValue(pair, depth).Addr())
		}
	}
}

// assertNothingShared walks two equal values, and fails where they refer to the same memory.
func assertNothingShared(t *testing.T, a, b reflect.Value) {
	switch a.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		isEmpty := a.Kind() != reflect.Map && a.Type().Elem().Size() == 0 || a.Kind() == reflect.Slice && b.Cap() == 0
		if !a.IsNil() && !isEmpty {
			require.NotEqual(t, a.Pointer(), b.Pointer(), "a shared %v", a.Type())
		}
	}
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		assertNothingShared(t, a.Elem(), b.Elem())
	case reflect.Slice, reflect.Array:
		for i := range a.Len() {
			assertNothingShared(t, a.Index(i), b.Index(i))
		}
	case reflect.Struct:
		for i := range a.NumField() {
			assertNothingShared(t, a.Field(i), b.Field(i))
		}
	case reflect.Map:
		for entries := a.MapRange(); entries.Next(); {
			assertNothingShared(t, entries.Value(), b.MapIndex(entries.Key()))
		}
	}
}

func TestRandomValues(t *testing.T) {
	for seed := range uint64(600) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkRandomValue(t, seed) })
	}
}

func FuzzRandomValues(f *testing.F) {
	f.Add(uint64(600))
	f.Fuzz(checkRandomValue)
}

func checkRandomValue(t *testing.T, seed uint64) {
	g := newGenerator(seed)
	v, twin := g.newConcreteValue(4), newGenerator(seed).newConcreteValue(4)
	p := deepcopy.For(v.Type())

	fromAny, size, err := p.CopyAny(v.Interface())
	require.NoError(t, err)
	assert.Equal(t, g.size, size)
	fromValue, err := p.CopyValue(v)
	require.NoError(t, err)
	nested := copyOf(t, v.Interface())
	nestedAgain := copyAgain(t, nested)
	again, _, err := p.Again().CopyAny(fromAny)
	require.NoError(t, err)

	require.Equal(t, twin.Interface(), v.Interface(), "the original changed")
	for _, copied := range []any{fromAny, fromValue.Interface(), nested, again, nestedAgain} {
		require.Equal(t, v.Interface(), copied)
		assertNothingShared(t, v, reflect.ValueOf(copied))
	}
	assertNothingShared(t, reflect.ValueOf(fromAny), reflect.ValueOf(again))
}

// A vertex has one edge of each kind.
type vertex struct {
	id      int
	pointer *vertex
	slice   []*vertex
	table   map[string]*vertex
	boxed   any
}

func (v *vertex) edges() []*vertex {
	return []*vertex{v.pointer, v.slice[0], v.table["edge"], v.boxed.([2]*vertex)[1]}
}

func newGraph(seed uint64) *vertex {
	g := newGenerator(seed)
	all := make([]*vertex, 1+g.IntN(200))
	for i := range all {
		all[i] = new(vertex)
	}
	pick := func() *vertex { return all[g.IntN(len(all))] }
	for i, v := range all {
		*v = vertex{i, pick(), []*vertex{pick()}, map[string]*vertex{"edge": pick()}, [2]*vertex{1: pick()}}
	}
	return all[0]
}

// isSameGraph reports whether b has one vertex of its own for each of a's, with the same edges.
func isSameGraph(a, b *vertex, paired map[*vertex]*vertex) bool {
	if known, ok := paired[a]; ok {
		return known == b
	}
	paired[a] = b
	for i, edge := range a.edges() {
		if !isSameGraph(edge, b.edges()[i], paired) {
			return false
		}
	}
	return a != b && a.id == b.id
}

// Only the copies keep their memory alive here, so a pointer hidden from the collector shows.
func TestRandomGraphsUnderCollection(t *testing.T) {
	var group sync.WaitGroup
	for seed := range uint64(40) {
		group.Go(func() {
			v, firstSize, err := tryCopy(newGraph(seed))
			assert.NoError(t, err)
			for range 3 {
				runtime.GC()
				copied, size, err := tryCopy(v)
				assert.NoError(t, err)
				assert.Equal(t, firstSize, size, "seed %d", seed)
				assert.True(t, isSameGraph(v, copied, map[*vertex]*vertex{}), "seed %d", seed)
				v, _, err = deepcopy.Copy(deepcopy.For(reflect.TypeOf(v)).Again(), copied)
				assert.NoError(t, err)
			}
			assert.True(t, isSameGraph(newGraph(seed), v, map[*vertex]*vertex{}), "seed %d", seed)
		})
	}
	group.Wait()
}

// In every pattern of words, a copy must keep alive what it points to, and nothing else.
func TestCollectorSeesJustThePointers(t *testing.T) {
	type target [4]int
	var copies []any
	var live, dead []weak.Pointer[target]
	for pattern := 2; pattern < 1<<7; pattern++ { // a bit for each word, after a leading 1
		var fields []reflect.StructField
		for rest := pattern; rest > 1; rest >>= 1 {
			fields = append(fields, reflect.StructField{Name: fmt.Sprint("F", rest), Type: typesOf(uintptr(0), new(target))[rest&1]})
		}
		v := reflect.New(reflect.StructOf(fields))
		for _, field := range v.Elem().Fields() {
			if p := new(target); field.CanUint() {
				field.SetUint(uint64(reflect.ValueOf(p).Pointer()))
				dead = append(dead, weak.Make(p))
			} else {
				field.Set(reflect.ValueOf(p))
			}
		}
		copied := copyOf(t, v.Interface())
		require.Equal(t, v.Interface(), copied)
		for _, field := range reflect.ValueOf(copied).Elem().Fields() {
			if p, ok := reflect.TypeAssert[*target](field); ok {
				live = append(live, weak.Make(p))
			}
		}
		copies = append(copies, copied)
	}
	runtime.GC()
	for _, p := range live {
		require.NotNil(t, p.Value())
	}
	for _, p := range dead {
		require.Nil(t, p.Value())
	}
	runtime.KeepAlive(copies)
}
