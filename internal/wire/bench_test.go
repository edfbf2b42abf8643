package wire_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

// An optional is shaped like a protobuf message.
type optional struct {
	Name  *string  `json:"name,omitempty" msgpack:"name,omitempty"`
	Count int64    `json:"count,omitempty" msgpack:"count,omitempty"`
	Tags  []string `json:"tags,omitempty" msgpack:"tags,omitempty"`
	Item  *Item    `json:"item,omitempty" msgpack:"item,omitempty"`
}

// BenchmarkCodecs sets each format beside its bare library.
func BenchmarkCodecs(b *testing.B) {
	sides := []codec{
		msgpackCodec, {"msgpack-bare", msgpack.Marshal, msgpack.Unmarshal},
		jsonCodec, {"json-bare", json.Marshal, json.Unmarshal},
	}
	type sample struct {
		name  string
		value any
	}
	document := map[string]any{"id": 7, "name": "tea", "tags": []any{"a", "b", 1.5}, "to": map[string]any{"city": "Oslo"}}
	values := []sample{{"flat", order.Items[0]}, {"nested", order}, {"document", document}, {"bytes", Order{Blob: make([]byte, 1<<16)}}}
	for _, n := range []int{4, 1000} {
		items, counts := map[string]Item{}, map[int]int{}
		for i := range n {
			items[fmt.Sprint("key-", i)], counts[i] = order.Items[0], i
		}
		for _, s := range []sample{
			{"texts", slices.Repeat([]string{"some plain text"}, n)},
			{"prose", slices.Repeat([]string{strings.Repeat("She said \"olá\", and left.\n", 8)}, n)},
			{"floats", slices.Repeat([]float64{59.97}, n)},
			{"times", slices.Repeat([]time.Time{noon}, n)},
			{"addresses", slices.Repeat([]netip.Addr{netip.IPv6Loopback()}, n)},
			{"pointers", slices.Repeat([]*Item{&order.Items[0]}, n)},
			{"optionals", slices.Repeat([]*optional{{Name: new("ada"), Count: 2}}, n)},
			{"documents", slices.Repeat([]any{document}, n)},
			{"map-of-structs", items},
			{"map-of-ints", counts},
		} {
			values = append(values, sample{fmt.Sprint(s.name, "-", n), s.value})
		}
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
