package wire_test

import (
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/internal/wire"
)

func convert[T any](v any) (out T, err error) {
	converted, err := wire.Convert(reflect.ValueOf(v), reflect.TypeFor[T]())
	if err == nil {
		out, _ = reflect.TypeAssert[T](converted)
	}
	return out, err
}

type job struct {
	ID     int
	Done   chan int
	Err    error
	Parent *job
	secret string
}

func newJob() *job {
	j := &job{ID: 7, Done: make(chan int), Err: errors.New("x"), secret: "s"}
	j.Parent = j
	return j
}

func TestConvert(t *testing.T) {
	type Shadowing struct {
		Base
		ID int
	}
	addr, long := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("2001:db8::1234:5")
	cases := []struct{ from, want any }{
		{1, int64(1)}, {new(new(1)), 1.0}, {1, new(new(uint8(1)))},
		{"a\xff", []byte("a\xff")}, {[]byte("\x01"), "\x01"}, {[]byte(nil), ""}, {[]byte("ab"), [2]byte{'a', 'b'}},
		{[]int{1}, [1]float32{1}}, {map[int]int{1: 2}, map[int8]uint{1: 2}},
		{addr, "10.0.0.1"}, {"10.0.0.1", addr}, {big.NewInt(12), "12"},
		{long, long.String()}, {map[netip.Addr]int{long: 1}, map[string]int{long.String(): 1}},
		{Base{1}, map[string]int{"ID": 1}}, {map[string]int{"id": 1}, &Base{1}}, {map[string]int(nil), Base{}},
		{struct{ S fmt.Stringer }{time.Second}, struct{ S time.Duration }{time.Second}},
		// The target has no place for what could not be encoded.
		{newJob(), Base{7}},
		{newJob(), struct{ Parent Base }{Base{7}}},
		{newJob(), struct{}{}},
		{[]*job{newJob()}, []Base{{7}}},
		{map[string]any{"k": newJob()}, map[string]*Base{"k": {7}}},
		{map[string]any{"ID": 7, "Callback": func() {}}, Base{7}},
		{Shadowing{Base{1}, 2}, Base{2}},
		{struct{ id, ID int }{1, 2}, Base{2}},
		{struct{ *base }{&base{3}}, Base{3}},
	}
	for _, tc := range cases {
		from, to := reflect.ValueOf(tc.from), reflect.TypeOf(tc.want)
		got, err := wire.Convert(from, to)
		require.NoError(t, err, "%T to %T", tc.from, tc.want)
		assert.Equal(t, tc.want, got.Interface())
		assert.True(t, wire.Convertible(from.Type(), to), "%T to %T", tc.from, tc.want)
	}
}

func TestConvertRefuses(t *testing.T) {
	encoded, err := wire.MarshalMsgpack(Base{1})
	require.NoError(t, err)
	type Locked struct {
		sync.Mutex
		N int
	}
	type Sparse struct {
		Note string `json:",omitempty"`
	}
	cases := []struct {
		from, to any
		message  string
	}{
		{newJob(), struct{ Secret string }{}, "job.secret: an unexported field is set"},
		{newJob(), struct{ ID, secret int }{}, "job.secret: an unexported field is set"},
		{newJob(), map[string]any{}, "job.secret: an unexported field is set"},
		{newJob(), struct{ Done chan int }{}, "job.Done: a chan int cannot be encoded"},
		{newJob(), struct{ Err error }{}, "job.Err: a decoder cannot know"},
		{map[struct{ L *Locked }]int{{new(Locked)}: 1}, map[struct{ L *Locked }]int8{}, "live object"},
		{Sparse{}, Base{}, "no field in common"},
		{base{1}, struct{ n int }{}, "no field in common"},
		{Base{300}, struct{ ID int8 }{}, "struct.ID: 300 does not fit in int8"},
		{encoded, Base{}, "cannot put bytes into"},
		{[]byte("12"), big.Int{}, "bytes are data"},
		{(*Base)(nil), &Base{}, "cannot put nil into"},
		{nil, 0, "nil"},
	}
	for _, tc := range cases {
		_, err := wire.Convert(reflect.ValueOf(tc.from), reflect.TypeOf(tc.to))
		assert.ErrorContains(t, err, tc.message, "%T to %T", tc.from, tc.to)
	}
}

func TestConvertSharesNothing(t *testing.T) {
	src := Order{Blob: []byte{1}, Items: []Item{{SKU: "a"}}, Labels: map[string]string{"k": "v"}, Next: &Order{ID: 1}}
	got, err := convert[Order](&src)
	require.NoError(t, err)
	src.Blob[0], src.Items[0].SKU, src.Labels["k"], src.Next.ID = 2, "b", "w", 2
	_, err = convert[Order](&src) // reuses the buffer
	require.NoError(t, err)
	assert.Equal(t, Order{Blob: []byte{1}, Items: []Item{{SKU: "a"}}, Labels: map[string]string{"k": "v"}, Next: &Order{ID: 1}}, got)
}

// A level is written as text, and cannot read it back.
type level int

func (level) MarshalText() ([]byte, error) { return []byte("high"), nil }

func TestKindsThatNeverConvert(t *testing.T) {
	for _, pair := range [][2]any{
		{"", 0}, {0, ""}, {true, 0}, {[]int{}, Base{}}, {&Base{}, []int{}}, {map[string]int{}, 0},
		{[]byte{}, Base{}}, {[]byte{}, 0}, {[]byte{}, netip.Addr{}}, {noon, Base{}}, {Base{}, noon},
		{make(chan int), 0}, {0, func() {}}, {0, new(fmt.Stringer)},
	} {
		assert.False(t, wire.Convertible(reflect.TypeOf(pair[0]), reflect.TypeOf(pair[1])), "%T to %T", pair[0], pair[1])
	}
	assert.True(t, wire.Convertible(reflect.TypeFor[level](), reflect.TypeFor[*level]()), "to fail aloud, not be skipped")
	assert.True(t, wire.Convertible(reflect.TypeFor[any](), reflect.TypeFor[int]()))
	assert.True(t, wire.Convertible(reflect.TypeFor[[]string](), reflect.TypeFor[[]int]()), "only the outermost kinds count")
}
