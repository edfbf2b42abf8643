package wire_test

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

// Each test here is a case that a bare library gets wrong. Those about size and depth are in
// limits_test.go.

func TestNumbersDoNotWrapAround(t *testing.T) {
	eachCodec(t, func(t *testing.T, c codec) {
		_, err := recode[struct{ ID int8 }](t, c, Base{300})
		assert.EqualError(t, err, "struct.ID: 300 does not fit in int8")
		_, err = recode[struct{ ID uint }](t, c, Base{-1})
		assert.EqualError(t, err, "struct.ID: -1 does not fit in uint")
	})
}

func TestTimesComeBackInUTC(t *testing.T) {
	eachCodec(t, func(t *testing.T, c codec) {
		for _, zone := range []*time.Location{time.Local, time.FixedZone("odd", 3600+17)} {
			got := mustRecode[time.Time](t, c, noon.In(zone))
			assert.Equal(t, noon, got)
			assert.Same(t, time.UTC, got.Location())
		}
		east := noon.In(time.FixedZone("", 7200))
		assert.Equal(t, map[string][]*Order{"k": {{At: noon}}}, mustRecode[map[string][]*Order](t, c, map[string][]Order{"k": {{At: east}}}))
		assert.Equal(t, noon, mustRecode[time.Time](t, c, "2024-02-29T14:00:00.123456789+02:00"))
	})
	assert.Equal(t, noon, mustRecode[any](t, msgpackCodec, noon.Local()))
}

func TestNumbersInInterfacesHaveFixedTypes(t *testing.T) {
	eachCodec(t, func(t *testing.T, c codec) {
		in := []any{int8(1), uint16(300), -70000, uint64(math.MaxInt64), uint64(math.MaxInt64 + 1), float32(2), 3.0}
		want := []any{int64(1), int64(300), int64(-70000), int64(math.MaxInt64), uint64(math.MaxInt64 + 1), 2.0, 3.0}
		assert.Equal(t, want, mustRecode[any](t, c, in))
		assert.Equal(t, map[string]any{"ID": int64(200)}, mustRecode[map[string]any](t, c, Base{200}))
	})
}

func TestArraysDoNotFillStructs(t *testing.T) {
	eachCodec(t, func(t *testing.T, c codec) {
		_, err := recode[Base](t, c, []int{1})
		assert.ErrorContains(t, err, "cannot put an array into wire_test.Base")
	})
}

func TestNoFieldInCommon(t *testing.T) {
	eachCodec(t, func(t *testing.T, c codec) {
		_, err := recode[Base](t, c, Item{})
		assert.ErrorContains(t, err, `no field in common with wire_test.Base, which takes ["ID"]`)
		_, err = recode[Order](t, c, map[string]any{"items": []Base{{1}}})
		assert.ErrorContains(t, err, "Order.Items[0]: no field in common")
	})
}

func TestNamesMatchInAnotherLetterCase(t *testing.T) {
	eachCodec(t, func(t *testing.T, c codec) {
		assert.Equal(t, Base{7}, mustRecode[Base](t, c, Order{ID: 7}))
		assert.Equal(t, Base{1}, mustRecode[Base](t, c, struct{ ID, Id int }{1, 2})) //nolint:revive // The spelling is the point.
		assert.Equal(t, Base{2}, mustRecode[Base](t, c, struct{ Id, ID int }{1, 2})) //nolint:revive // As above.
	})
	_, err := recode[Base](t, msgpackCodec, map[string]int{"id": 1, "Id": 2})
	assert.ErrorContains(t, err, "Base.ID: two keys")
}

func TestUnexportedFieldsAreNotDropped(t *testing.T) {
	type Account struct {
		Name    string
		balance int
	}
	type Stamp time.Time
	eachCodec(t, func(t *testing.T, c codec) {
		assertRefused(t, c, []Account{{}, {balance: 1}}, "[1].balance: an unexported field is set")
		assertRoundTrip(t, c, Account{Name: "a"})
		assertRoundTrip(t, c, struct{ At Stamp }{Stamp(noon)})
	})
}

func TestEmbeddedMarshalersDoNotSwallowSiblings(t *testing.T) {
	type Timed struct {
		time.Time
		Name string
	}
	type Host struct {
		*netip.Addr
		Port int
	}
	type Nested struct{ Timed }
	type Only struct{ time.Time }
	addr := netip.MustParseAddr("10.0.0.1")
	eachCodec(t, func(t *testing.T, c codec) {
		for _, v := range []any{
			Timed{noon, "a"}, Host{&addr, 80}, Host{Port: 80}, Nested{Timed{noon, "a"}}, Only{noon},
			struct{ *big.Int }{}, Tagged[int]{noon, 1}, WithLeaf{Leaf("x"), 1},
			struct {
				big.Int
				Unit string
			}{*big.NewInt(5), "kg"},
		} {
			assertRoundTrip(t, c, v)
		}
		assert.Equal(t, noon, mustRecode[time.Time](t, c, Only{noon}))
	})
	assert.Equal(t, []any{noon, noon}, mustRecode[any](t, msgpackCodec, []any{Only{noon}, struct{ Only }{Only{noon}}}))
}

func TestOmitEmptyKeepsWhatIsSet(t *testing.T) {
	type Optional struct {
		Addr netip.Addr `msgpack:",omitempty" json:",omitzero"`
		N    big.Int    `json:",omitempty"`
	}
	eachCodec(t, func(t *testing.T, c codec) {
		assertRoundTrip(t, c, Optional{netip.MustParseAddr("::1"), *big.NewInt(5)})
	})
	assert.Empty(t, mustRecode[map[string]any](t, msgpackCodec, Optional{}))
}

func TestExcludedFieldsAreNotSent(t *testing.T) {
	type Login struct {
		User     string
		Password string `json:"-"`
		Token    string `msgpack:",omitempty" json:"-"`
	}
	eachCodec(t, func(t *testing.T, c codec) {
		assert.Equal(t, map[string]any{"User": "u"}, mustRecode[any](t, c, Login{"u", "p", "t"}))
		assert.Equal(t, Login{User: "u"}, mustRecode[Login](t, c, map[string]string{"User": "u", "Password": "p"}))
	})
}

func TestBytesAfterTheValueAreRefused(t *testing.T) {
	assert.EqualError(t, msgpackCodec.unmarshal([]byte{1, 2, 3}, new(int)), "int: 2 bytes follow the value")
	for _, into := range []any{new(int), new(any)} {
		assert.ErrorContains(t, jsonCodec.unmarshal([]byte("1 23"), into), "2 bytes follow the value")
		assert.ErrorContains(t, jsonCodec.unmarshal([]byte("1xy"), into), "2 bytes follow the value")
	}
}

func TestTypesThatPanicTheLibrary(t *testing.T) {
	type Shown struct{ S fmt.Stringer }
	eachCodec(t, func(t *testing.T, c codec) {
		assertRefused(t, c, Shown{time.Second}, "Shown.S: a decoder cannot know what to put into the interface fmt.Stringer")
		assertRefused(t, c, struct{ Err error }{errors.New("x")}, "struct.Err: a decoder cannot know")
		_, err := recode[Shown](t, c, map[string]int{"S": 1})
		assert.ErrorContains(t, err, "Shown.S: cannot put a number into fmt.Stringer")
		assertRoundTrip(t, c, struct{ At *time.Time }{})
		assertRoundTrip(t, c, []any{nil})
		assert.Equal(t, []any{nil}, mustRecode[any](t, c, []any{(*time.Time)(nil)}))
		assertRoundTrip(t, c, struct{ P uintptr }{9})
	})
}

func TestEmbeddedPointersStartNoGoroutine(t *testing.T) {
	type Fresh struct{ N int }
	for _, c := range codecs {
		// A goroutine that is left behind fails the bubble.
		synctest.Test(t, func(t *testing.T) { assertRoundTrip(t, c, struct{ *Fresh }{&Fresh{1}}) })
	}
}

// A meddler changes the settings of the encoder and decoder that it is given.
type meddler struct{}

func (meddler) EncodeMsgpack(e *msgpack.Encoder) error {
	e.UseArrayEncodedStructs(true)
	e.UseInternedStrings(true)
	e.UseCompactFloats(true)
	return e.EncodeBool(true)
}

func (*meddler) DecodeMsgpack(d *msgpack.Decoder) error {
	d.UseInternedStrings(true)
	d.DisallowUnknownFields(true)
	return d.Skip()
}

func TestSettingsDoNotOutliveACall(t *testing.T) {
	type Mixed struct {
		M    meddler
		Rest []any
	}
	for range 3 {
		assertRoundTrip(t, msgpackCodec, Mixed{Rest: []any{"repeated", "repeated", 2.0}})
		data, err := msgpackCodec.marshal(Base{1})
		require.NoError(t, err)
		assert.Equal(t, "\x81\xa2ID\x01", string(data))
	}
}
