package wire_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

// BenchmarkCodecs sets each format beside its bare library.
func BenchmarkCodecs(b *testing.B) {
	sides := []codec{
		msgpackCodec, {"msgpack-bare", msgpack.Marshal, msgpack.Unmarshal},
		jsonCodec, {"json-bare", json.Marshal, json.Unmarshal},
	}
	values := []struct {
		name  string
		value any
	}{
		{"flat", order.Items[0]},
		{"nested", order},
		{"dynamic", map[string]any{"id": 7, "name": "tea", "tags": []any{"a", "b", 1.5}, "to": map[string]any{"city": "Oslo"}}},
	}
	for _, v := range values {
		for _, c := range sides {
			data, err := c.marshal(v.value)
			require.NoError(b, err)
			b.Run(v.name+"/marshal/"+c.name, func(b *testing.B) {
				for b.Loop() {
					_, err = c.marshal(v.value)
				}
				require.NoError(b, err)
			})
			b.Run(v.name+"/unmarshal/"+c.name, func(b *testing.B) {
				for b.Loop() {
					err = c.unmarshal(data, reflect.New(reflect.TypeOf(v.value)).Interface())
				}
				require.NoError(b, err)
			})
		}
	}
}
