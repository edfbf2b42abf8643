package wire_test

import (
	"encoding/json"
	"math/big"
	"math/rand"
	"net/netip"
	"reflect"
	"testing"
	"testing/quick"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

type random struct {
	Base
	Flag   bool `json:"flag" msgpack:"flag"`
	Small  int8
	Wide   uint64
	Single float32
	Double float64
	Text   string
	Blob   []byte
	Grid   [2][]int32
	ByID   map[int16]*Base
	ByName map[string][]string
}

// The bare libraries handle these values well, so each side must read what the other writes.
func TestAgreesWithTheLibraries(t *testing.T) {
	libraries := map[string]codec{
		"msgpack": {marshal: msgpack.Marshal, unmarshal: msgpack.Unmarshal},
		"json":    {marshal: json.Marshal, unmarshal: json.Unmarshal},
	}
	eachCodec(t, func(t *testing.T, c codec) {
		library, source := libraries[c.name], rand.New(rand.NewSource(1))
		for range 100 {
			v, ok := quick.Value(reflect.TypeFor[random](), source)
			require.True(t, ok)
			want := v.Interface().(random)
			require.Equal(t, want, mustRecode[random](t, c, want))
			require.Equal(t, want, mustRecode[random](t, codec{marshal: library.marshal, unmarshal: c.unmarshal}, want))
			require.Equal(t, mustRecode[random](t, library, want),
				mustRecode[random](t, codec{marshal: c.marshal, unmarshal: library.unmarshal}, want))
		}
	})
}

func TestJSONIsWhatEncodingJSONWrites(t *testing.T) {
	want, err := json.Marshal(order)
	require.NoError(t, err)
	got, err := jsonCodec.marshal(order)
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got))
}

func TestReadsForeignValues(t *testing.T) {
	cases := []struct {
		codec codec
		data  string
		want  any
	}{
		{msgpackCodec, "\xd3\x00\x00\x00\x00\x00\x00\x00\x05", uint8(5)},
		{msgpackCodec, "\xde\x00\x02\x01\x02\xda\x00\x02ID\xcc\x07", Base{7}},
		{msgpackCodec, "\x82\xa1x\xd4\x05\x00\xc4\x02ID\x07", Base{7}},
		{msgpackCodec, "\xd6\xff\x00\x00\x00\x01", time.Unix(1, 0).UTC()},
		{msgpackCodec, "\xc4\x04\x0a\x00\x00\x01", netip.MustParseAddr("10.0.0.1")},
		{msgpackCodec, "\xc4\x0212", big.NewInt(12)},
		{jsonCodec, " {\n\t\"I\\u0044\" : 1.5e+1 , \"x\" : [ { } , -0 ] } ", Base{15}},
		{jsonCodec, `"\ud83d\uDE00\ufffd\\ud83d"`, "😀\ufffd\\ud83d"},
		{jsonCodec, "4611686018427388000", float64(1 << 62)},
	}
	for _, tc := range cases {
		got := reflect.New(reflect.TypeOf(tc.want))
		require.NoError(t, tc.codec.unmarshal([]byte(tc.data), got.Interface()), "%q", tc.data)
		assert.Equal(t, tc.want, got.Elem().Interface())
	}
}

func TestRefusesForeignFaults(t *testing.T) {
	cases := []struct {
		codec   codec
		data    string
		into    any
		message string
	}{
		{msgpackCodec, "\xc1", new(any), "begins no msgpack value"},
		{msgpackCodec, "\xd4\xff\x00", new(any), "a timestamp cannot be 1 bytes long"},
		{msgpackCodec, "\xd7\xff\xff\xff\xff\xff\x00\x00\x00\x00", new(time.Time), "out of range"},
		{msgpackCodec, "\x81\x90\x01", new(any), "an array cannot be a key"},
		{msgpackCodec, "\x81\x91\x90\x01", new(map[[1]any]int), "cannot be a key"},
		{msgpackCodec, "\x82\x01\x01\xcc\x01\x02", new(map[int]int), "[1]: two keys"},
		{jsonCodec, `{"a":1,"a":2}`, new(any), `["a"]: two keys`},
		{jsonCodec, `"\ud83d"`, new(string), "half of a surrogate pair"},
		{jsonCodec, "\"\xff\"", new(string), "not UTF-8"},
		{jsonCodec, `"!"`, new([]byte), "illegal base64"},
		{jsonCodec, "18446744073709551617", new(any), "does not fit in int64"},
		{jsonCodec, "1.00000000000000000001", new(int), "does not fit in int"},
		{jsonCodec, "1e999", new(any), "does not fit in float64"},
		{jsonCodec, "1e-999", new(float64), "does not fit in float64"},
	}
	for _, tc := range cases {
		assert.ErrorContains(t, tc.codec.unmarshal([]byte(tc.data), tc.into), tc.message, "%q", tc.data)
	}
}
