package wire_test

import (
	"encoding/json"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/internal/wire"
)

type codec struct {
	name      string
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

var (
	msgpackCodec = codec{"msgpack", wire.MarshalMsgpack, wire.UnmarshalMsgpack}
	jsonCodec    = codec{"json", wire.MarshalJSON, wire.UnmarshalJSON}
	codecs       = []codec{msgpackCodec, jsonCodec}
)

func eachCodec(t *testing.T, test func(*testing.T, codec)) {
	for _, c := range codecs {
		t.Run(c.name, func(t *testing.T) { test(t, c) })
	}
}

// recode encodes v, which must succeed, and decodes it as a T.
func recode[T any](t *testing.T, c codec, v any) (out T, err error) {
	t.Helper()
	data, err := c.marshal(v)
	require.NoError(t, err)
	return out, c.unmarshal(data, &out)
}

func mustRecode[T any](t *testing.T, c codec, v any) T {
	t.Helper()
	out, err := recode[T](t, c, v)
	require.NoError(t, err)
	return out
}

func assertRoundTrip(t *testing.T, c codec, v any) {
	t.Helper()
	data, err := c.marshal(v)
	require.NoError(t, err, "%T", v)
	out := reflect.New(reflect.TypeOf(v))
	require.NoError(t, c.unmarshal(data, out.Interface()), "%T", v)
	clear(data) // shows any aliasing
	assert.Equal(t, v, out.Elem().Interface())
}

func assertRefused(t *testing.T, c codec, v any, message string) {
	t.Helper()
	_, err := c.marshal(v)
	assert.ErrorContains(t, err, message)
}

var noon = time.Date(2024, 2, 29, 12, 0, 0, 123456789, time.UTC)

type (
	Item struct {
		SKU   string  `json:"sku"`
		Count uint16  `json:"count"`
		Price float64 `json:"price"`
	}
	Order struct {
		ID     int64             `json:"id"`
		Paid   bool              `json:"paid"`
		Note   string            `json:"note,omitempty"`
		Items  []Item            `json:"items"`
		Labels map[string]string `json:"labels"`
		At     time.Time         `json:"at"`
		Blob   []byte            `json:"blob"`
		Next   *Order            `json:"next,omitempty"`
	}
	Base struct{ ID int }
	base struct{ ID int }
)

var order = Order{
	ID: 1 << 40, Paid: true, Note: "leave at the door", At: noon, Blob: []byte{0, 1, 255},
	Items:  []Item{{"tea", 2, 4.5}, {"cup", 6, 12.25}, {"pot", 1, 30.1}},
	Labels: map[string]string{"region": "eu", "tier": "gold"},
}

func TestValuesSurvive(t *testing.T) {
	huge, _ := new(big.Int).SetString("-123456789012345678901234567890", 10)
	type octet uint8
	values := []any{
		order, &order, Order{Next: &order}, struct{}{},
		true, "", "é\"\\<\u2028\ufffd\x00😀", int8(-128), uint64(math.MaxUint64), int64(math.MinInt64), uintptr(7),
		float32(0.1), float32(7.038531e-26), float32(1 << 40), math.MaxFloat64, math.SmallestNonzeroFloat64, 1e20,
		[]byte{}, []byte(nil), []octet{1}, [3]byte{1, 2, 3}, [2]octet{4, 5}, [2]int{1, 2}, []int{}, []int(nil), []*int{nil, new(1)},
		map[string]int{}, map[string]int(nil), map[int8]string{-1: "a"}, map[uint]bool{3: true},
		map[netip.Addr]int{netip.MustParseAddr("::1"): 1}, map[time.Time]int{noon: 1}, map[any]int{"a": 1},
		[]any{nil, true, "s", int64(-1), uint64(1 << 63), 2.0, []any{}, map[string]any{"k": 0.5}},
		noon, time.Time{}, time.Unix(-1, 5).UTC(), time.Unix(7, 0).UTC(), time.Minute,
		huge, *huge, map[string]big.Int{"n": *huge}, map[string]struct{ N [1]big.Int }{"k": {[1]big.Int{*huge}}}, big.NewRat(1, 3),
		netip.MustParseAddr("fe80::1%eth0"), netip.Addr{}, net.ParseIP("10.0.0.1"),
		url.URL{Scheme: "https", Host: "example.com"},
		json.RawMessage(`{"a":[1]}`), json.RawMessage(nil), json.Number("1.50"),
		struct{ *Base }{&Base{1}}, struct{ *Base }{}, struct{ base }{base{1}},
		struct {
			N int64   `json:"n,string"`
			S string  `json:"s,string"`
			B *bool   `json:"b,string"`
			F float64 `json:"f,string"`
		}{1 << 60, `"`, new(true), 2},
	}
	eachCodec(t, func(t *testing.T, c codec) {
		for _, v := range values {
			assertRoundTrip(t, c, v)
		}
	})
	for _, v := range []any{"\xff", math.Inf(-1), map[[2]int]int{{1, 2}: 3}, map[Base]int{{1}: 2}, map[any]any{int64(1): []byte{2}, "at": noon, nil: true}} {
		assertRoundTrip(t, msgpackCodec, v)
	}
}

func TestValuesThatWouldNotSurviveAreRefused(t *testing.T) {
	type Other struct{ ID int }
	type Loop struct{ *Loop }
	type endless *endless
	var p endless
	p = &p
	eachCodec(t, func(t *testing.T, c codec) {
		assertRefused(t, c, struct{ C chan int }{make(chan int)}, "struct.C: a chan int cannot be encoded")
		assertRefused(t, c, map[string]any{"k": []any{1, func() {}}}, `["k"][1]: a func() cannot be encoded`)
		assertRefused(t, c, []complex64{0}, "[0]: a complex64 cannot be encoded")
		assertRefused(t, c, p, "cannot be encoded")
		assertRefused(t, c, struct{ *base }{&base{1}}, "struct.base.ID: the field is behind an embedded pointer")
		assertRefused(t, c, Loop{&Loop{}}, "Loop.Loop: the field is set and would be lost")
		assertRefused(t, c, struct {
			Base
			ID int
		}{Base{1}, 2}, "struct.Base.ID: the field is set and would be lost")
		assertRefused(t, c, struct {
			Base
			Other
		}{Other: Other{1}}, "struct.Other.ID: the field is set and would be lost")
		assertRefused(t, c, map[*int]int{new(1): 1}, "key")
		assertRefused(t, c, map[any]int{Base{}: 1}, "key")
	})
	assertRefused(t, jsonCodec, Order{Note: "\xff"}, "Order.Note: JSON cannot hold text that is not valid UTF-8")
	assertRefused(t, jsonCodec, map[string]int{"\xff": 1}, "not valid UTF-8")
	assertRefused(t, jsonCodec, Item{Price: math.NaN()}, "Item.Price: JSON cannot hold NaN")
	assertRefused(t, jsonCodec, json.Number("x"), "invalid number")
	assertRefused(t, jsonCodec, time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), "JSON cannot hold the year 10000")
	assertRefused(t, jsonCodec, map[time.Time]int{noon: 1, noon.In(time.FixedZone("", 60)): 2}, "two keys")
}

func TestWhatHoldsNoDataIsNotRefused(t *testing.T) {
	type Guarded struct {
		mu    sync.Mutex
		cache map[string]int
		memo  int `json:"-"`
		Done  chan int
		Err   error
		N     int
	}
	v := &Guarded{cache: map[string]int{}, memo: 1, N: 2}
	v.mu.Lock()
	defer v.mu.Unlock()
	eachCodec(t, func(t *testing.T, c codec) {
		assert.Equal(t, &Guarded{N: 2}, mustRecode[*Guarded](t, c, v))
	})
}

func TestAnExportedLockIsNotWritten(t *testing.T) {
	type Counter struct {
		Mu sync.Mutex
		N  int `json:"n,omitempty"`
	}
	eachCodec(t, func(t *testing.T, c codec) {
		assert.Empty(t, mustRecode[map[string]any](t, c, &Counter{}))
		assertRoundTrip(t, c, &Counter{})
	})
}

func TestFieldNames(t *testing.T) {
	v := struct {
		Both   int `msgpack:"m" json:"j"`
		JSON   int `json:"only"`
		Option int `msgpack:",omitempty" json:"named"`
		Plain  int
		Base   `json:"base"`
	}{}
	keys := func(c codec) (names []string) {
		v.Option = 1
		for name := range mustRecode[map[string]any](t, c, v) {
			names = append(names, name)
		}
		return names
	}
	assert.ElementsMatch(t, []string{"m", "only", "named", "Plain", "base"}, keys(msgpackCodec))
	assert.ElementsMatch(t, []string{"j", "only", "named", "Plain", "base"}, keys(jsonCodec))
}

func TestNumbersAreNeverChanged(t *testing.T) {
	cases := []struct {
		from, want any
		fits       bool
	}{
		{127, int8(127), true}, {128, int8(0), false}, {-129, int8(0), false},
		{-1, uint64(0), false}, {256, uint8(0), false}, {uint64(1 << 63), int64(0), false},
		{3.0, 3, true}, {3.5, 0, false}, {-2.0, uint(0), false}, {1e-300, 0, false},
		{float64(1 << 63), uint64(1 << 63), true}, {float64(1 << 63), int64(0), false}, {float64(1 << 64), uint64(0), false},
		{int64(1 << 53), float64(1 << 53), true}, {int64(1<<53 + 1), 0.0, false},
		{int64(math.MaxInt64), 0.0, false}, {uint64(math.MaxUint64), 0.0, false},
		{1 << 24, float32(1 << 24), true}, {1<<24 + 1, float32(0), false}, {float64(1<<24 + 1), float32(0), false},
		{0.1, float32(0.1), true}, {float64(float32(0.1)), float32(0.1), true}, {0.0, float32(0), true},
		{1e39, float32(0), false}, {1e-50, float32(0), false},
	}
	eachCodec(t, func(t *testing.T, c codec) {
		for _, tc := range cases {
			data, err := c.marshal(tc.from)
			require.NoError(t, err)
			got := reflect.New(reflect.TypeOf(tc.want))
			if err := c.unmarshal(data, got.Interface()); !tc.fits {
				assert.ErrorContains(t, err, "does not fit in", "%v into %T", tc.from, tc.want)
			} else if assert.NoError(t, err) {
				assert.Equal(t, tc.want, got.Elem().Interface())
			}
		}
	})
	_, err := recode[float32](t, msgpackCodec, math.Pi)
	assert.EqualError(t, err, "float32: 3.141592653589793 does not fit in float32")
	_, err = recode[int](t, msgpackCodec, math.NaN())
	assert.EqualError(t, err, "int: NaN does not fit in int")
}

func TestWrongKindsAreRefused(t *testing.T) {
	cases := []struct {
		from, into any
		message    string
	}{
		{map[string]any{"id": "7"}, new(Order), "Order.ID: cannot put a string into int64"},
		{map[string]any{"paid": 1}, new(Order), "Order.Paid: cannot put a number into bool"},
		{map[string]any{"note": 1}, new(Order), "Order.Note: cannot put a number into string"},
		{map[string]any{"at": "noon"}, new(Order), `Order.At: "noon" is not an RFC 3339 time`},
		{map[string]any{"items": []any{Item{}, true}}, new(Order), "Order.Items[1]: cannot put a boolean into"},
		{map[string]any{"labels": map[string]int{"k": 1}}, new(Order), `Order.Labels["k"]: cannot put a number`},
		{map[string]int{"ID": 1}, new(struct{ *base }), "behind an embedded pointer"},
		{map[string]int{"x": 1}, new(map[int]int), "[key]"},
		{[]int{1, 2, 3}, new([2]int), "cannot put 3 elements into [2]int"},
		{[]int{1}, new([2]int), "cannot put 1 elements into [2]int"},
		{[]int{256}, new([]byte), "[0]: 256 does not fit in uint8"},
		{[]byte{1}, new([2]byte), "cannot put"},
		{nil, new(Order), "cannot put nil into"},
		{nil, new(*Order), "cannot put nil into"},
		{Base{1}, new(netip.Addr), "cannot put a map into netip.Addr"},
		{1, new(chan int), "cannot put a number into chan int"},
		{1, 0, "must be a pointer"},
		{1, nil, "must be a pointer"},
		{1, (*int)(nil), "must be a pointer"},
	}
	eachCodec(t, func(t *testing.T, c codec) {
		for _, tc := range cases {
			data, err := c.marshal(tc.from)
			require.NoError(t, err)
			assert.ErrorContains(t, c.unmarshal(data, tc.into), tc.message)
		}
	})
}

func TestMissingFieldsAreZeroAndExtraOnesIgnored(t *testing.T) {
	eachCodec(t, func(t *testing.T, c codec) {
		data, err := c.marshal(map[string]any{"id": 7, "note": nil, "at": nil, "extra": order})
		require.NoError(t, err)
		got := order
		require.NoError(t, c.unmarshal(data, &got))
		assert.Equal(t, Order{ID: 7}, got)
		assert.Zero(t, mustRecode[Order](t, c, struct{}{}))
		assert.Zero(t, mustRecode[struct{}](t, c, order))
	})
}
