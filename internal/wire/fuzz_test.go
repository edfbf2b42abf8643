package wire_test

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

type assorted struct {
	*Base
	Small  int8
	Single float32
	Pair   [2]uint16
	Digest [4]byte
	Addr   netip.Addr
	Times  map[int]*time.Time
	Keys   map[struct{ K any }]bool `msgpack:"keys" json:"-"`
	Raw    msgpack.RawMessage       `msgpack:"raw" json:"-"`
	Quoted int64                    `json:",string"`
	Text   json.RawMessage
	Any    any
}

var fuzzTargets = []reflect.Type{
	reflect.TypeFor[any](), reflect.TypeFor[Order](), reflect.TypeFor[assorted](),
	reflect.TypeFor[[][]float32](), reflect.TypeFor[map[any][]byte](), reflect.TypeFor[uint32](),
	reflect.TypeFor[struct{}](), reflect.TypeFor[map[int8]any](),
}

// fuzzDecoder checks that no input panics the decoder, and that what it accepts is well-formed to
// the bare library and can be written and read again.
func fuzzDecoder(f *testing.F, c codec, wellFormed func([]byte) bool) {
	for _, v := range []any{
		order, [][]float64{{1, 0.1}}, map[string][]byte{"k": {1}}, uint64(1 << 63),
		assorted{Base: &Base{1}, Addr: netip.IPv6Loopback(), Times: map[int]*time.Time{1: &noon}, Raw: []byte{1},
			Keys: map[struct{ K any }]bool{{"k"}: true}, Any: []any{"é\n", -1.5, nil}},
	} {
		data, err := c.marshal(v)
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, target := range fuzzTargets {
			v := reflect.New(target)
			if c.unmarshal(data, v.Interface()) != nil {
				continue
			}
			require.True(t, wellFormed(data))
			again, err := c.marshal(v.Interface())
			if err != nil {
				continue // such as a time that RFC 3339 cannot write in UTC
			}
			require.NoError(t, c.unmarshal(again, reflect.New(target).Interface()), "%v cannot read what it wrote", target)
		}
	})
}

func FuzzUnmarshalMsgpack(f *testing.F) { fuzzDecoder(f, msgpackCodec, isMsgpack) }

func FuzzUnmarshalJSON(f *testing.F) { fuzzDecoder(f, jsonCodec, json.Valid) }

func FuzzMsgpackTokens(f *testing.F) { fuzzTokens(f, msgpackSamples(f), checkMsgpackTokens) }

func FuzzJSONTokens(f *testing.F) { fuzzTokens(f, jsonSamples, checkJSONTokens) }

func fuzzTokens(f *testing.F, samples []string, check func(*testing.T, []byte)) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(check)
}
