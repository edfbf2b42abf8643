package wire_test

import (
	"bytes"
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

	"github.com/mq/mq/internal/wire"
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
	for _, v := range []any{order, Item{Price: 3}, noon.In(time.FixedZone("", 7200)), []netip.Addr{{}}, json.RawMessage(`[ 1 ]`)} {
		want, err := json.Marshal(v)
		require.NoError(t, err)
		got, err := jsonCodec.marshal(v)
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got))
	}
}

func TestAcceptsWhatEncodingJSONDoes(t *testing.T) {
	cases := []struct {
		data string
		want any
	}{
		{`{"a":null}`, map[string]string{"a": ""}},
		{`{"a":null}`, map[string]Base{"a": {}}},
		{`[1.5,null]`, []float64{1.5, 0}},
		{`{"a":1,"a":2}`, map[string]int{"a": 2}},
		{`{"ID":1,"ID":2}`, Base{2}},
		{`{"id":1,"Id":2}`, Base{2}},
		{`[1e20,100000000000000000000]`, []any{1e20, 1e20}},
		{`0.123456789`, float32(0.123456789)},
		{`"1.50"`, json.Number("1.50")},
		{`{"+1":true}`, map[int]bool{1: true}},
		{"{\"ID\":1,\"unread\":\"\xff\\ud83d\"}", Base{1}},
		{`{"N":"null"}`, struct {
			N *int `json:",string"`
		}{}},
	}
	for _, tc := range cases {
		for _, unmarshal := range []func([]byte, any) error{json.Unmarshal, wire.UnmarshalJSON, wire.UnmarshalJSONByTokens} {
			got := reflect.New(reflect.TypeOf(tc.want))
			require.NoError(t, unmarshal([]byte(tc.data), got.Interface()), tc.data)
			assert.Equal(t, tc.want, got.Elem().Interface(), tc.data)
		}
	}
}

func TestReadsTheNamesOfABareMsgpackPeer(t *testing.T) {
	type Audit struct{ ID, Version int }
	type Payment struct {
		ID      int    `json:"user_id"`
		Serial  int    `json:"id"`
		OrderID int    `json:"order_id"`
		Renamed string `msgpack:"new,alias:old"`
	}
	type Shadowing struct {
		ID int
		Audit
	}
	type Apart struct {
		Base `msgpack:",noinline"`
		N    int
	}
	type Private struct {
		base `msgpack:",noinline"`
		N    int
	}
	fromPeer := codec{marshal: msgpack.Marshal, unmarshal: wire.UnmarshalMsgpack}
	for _, v := range []any{order, Payment{1, 2, 3, "a"}, Shadowing{1, Audit{2, 3}}, Apart{Base{1}, 2}, Private{base{1}, 2}} {
		assertRoundTrip(t, fromPeer, v)
	}
	assert.Equal(t, Payment{Renamed: "a"}, mustRecode[Payment](t, fromPeer, map[string]string{"old": "a"}))
	assert.Equal(t, Payment{OrderID: 1}, mustRecode[Payment](t, fromPeer, struct {
		Tagged  int `msgpack:"order_id"`
		OrderID int
	}{1, 2}), "the name in the tag comes first")
	_, err := recode[Tagged[int]](t, fromPeer, Tagged[int]{noon, 1})
	assert.ErrorContains(t, err, "cannot put bytes into", "the peer has dropped a field")
}

func TestAMsgpackPeerThatReadsJSONTagsGetsEveryField(t *testing.T) {
	toPeer := codec{marshal: wire.MarshalMsgpack, unmarshal: func(data []byte, into any) error {
		peer := msgpack.NewDecoder(bytes.NewReader(data))
		peer.SetCustomStructTag("json")
		return peer.Decode(into)
	}}
	assertRoundTrip(t, toPeer, order.Items)
}

func TestABareMsgpackPeerGetsNoWrongAddress(t *testing.T) {
	toPeer := codec{marshal: wire.MarshalMsgpack, unmarshal: msgpack.Unmarshal}
	fromPeer := codec{marshal: msgpack.Marshal, unmarshal: wire.UnmarshalMsgpack}
	for _, text := range []string{"10.0.0.1", "::1", "1::1", "2001:db8::1234:5", "2001:db8:85a3::8a2e:370:7334", "100.100.100.100"} {
		addr := netip.MustParseAddr(text)
		for _, v := range []any{addr, netip.AddrPortFrom(addr, 80), netip.PrefixFrom(addr, 8), map[netip.Addr]int{addr: 1}} {
			assertRoundTrip(t, msgpackCodec, v)
			assertRoundTrip(t, fromPeer, v)
			data, err := toPeer.marshal(v)
			require.NoError(t, err)
			if got := reflect.New(reflect.TypeOf(v)); toPeer.unmarshal(data, got.Interface()) == nil {
				assert.Equal(t, v, got.Elem().Interface())
			}
		}
	}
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
		{msgpackCodec, "\xd4\xff\x00", new(any), "a malformed timestamp"},
		{msgpackCodec, "\xd7\xff\xff\xff\xff\xff\x00\x00\x00\x00", new(time.Time), "a malformed timestamp"},
		{msgpackCodec, "\x81\x90\x01", new(any), "cannot be a key"},
		{msgpackCodec, "\x81\x91\x90\x01", new(map[[1]any]int), "cannot be a key"},
		{msgpackCodec, "\x82\x01\x01\xcc\x01\x02", new(map[int]int), "[1]: two keys"},
		{msgpackCodec, "\x82\xa1a\x01\xa1a\x02", new(any), `["a"]: two keys`},
		{msgpackCodec, "\x82\xa2ID\x01\xa2ID\x02", new(Base), ".ID: two keys"},
		{msgpackCodec, "\x91\xc0", new([]int), "[0]: cannot put nil into int"},
		{jsonCodec, `"\ud83d"`, new(string), "not valid Unicode"},
		{jsonCodec, "\"\xff\"", new(string), "not valid Unicode"},
		{jsonCodec, `{"\ude00":1}`, new(map[string]int), "not valid Unicode"},
		{jsonCodec, `["\ud83d"]`, new(json.RawMessage), "not valid Unicode"},
		{jsonCodec, `{"ID":1,"x":[1,]}`, new(Base), "invalid JSON"},
		{jsonCodec, "9007199254740993", new(float64), "does not fit in float64"},
		{jsonCodec, `{"F":"16777217"}`, new(struct {
			F float32 `json:",string"`
		}), "struct.F: 16777217 does not fit in float32"},
		{jsonCodec, `"!"`, new([]byte), "illegal base64"},
		{jsonCodec, "18446744073709551617", new(any), "does not fit in float64"},
		{jsonCodec, "1.00000000000000000001", new(int), "does not fit in int"},
		{jsonCodec, "1e999", new(any), "does not fit in float64"},
		{jsonCodec, "1e-999", new(float64), "does not fit in float64"},
	}
	for _, tc := range cases {
		assert.ErrorContains(t, tc.codec.unmarshal([]byte(tc.data), tc.into), tc.message, "%q", tc.data)
	}
}
