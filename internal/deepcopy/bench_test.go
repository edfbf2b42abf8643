package deepcopy_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/mq/mq/internal/deepcopy"
)

type (
	tick struct {
		ID, Seq    int64
		Bid, Offer float64
	}
	login struct {
		User, Host string
		At         time.Time
	}
	line struct {
		SKU   string
		Count int
	}
	address struct{ Street, City string }
	order   struct {
		ID     int
		Lines  []line
		Tags   []string
		Labels map[string]string
		ShipTo *address
	}
	link struct {
		Next *link
		Data []byte
	}
)

func newOrder() order {
	return order{
		ID:     7,
		Lines:  []line{{"tea", 2}, {"pot", 1}, {"cup", 6}},
		Tags:   []string{"gift", "fragile"},
		Labels: map[string]string{"region": "eu", "channel": "web"},
		ShipTo: &address{"1 High Street", "Leeds"},
	}
}

func newDocument() map[string]any {
	return map[string]any{
		"id": 7.0, "paid": true, "tags": []any{"gift", "fragile"},
		"customer": map[string]any{"name": "Ada", "tier": 2.0},
	}
}

func newChain(length int) (head *link) {
	for range length {
		head = &link{Next: head, Data: []byte{1}}
	}
	return head
}

func BenchmarkCopy(b *testing.B) {
	b.Run("numbers", func(b *testing.B) { benchmarkCopy(b, tick{ID: 1}) })
	b.Run("strings", func(b *testing.B) { benchmarkCopy(b, login{"ada", "example.com", time.Now()}) })
	b.Run("1KiB", func(b *testing.B) { benchmarkCopy(b, make([]byte, 1024)) })
	b.Run("pointer", func(b *testing.B) { benchmarkCopy(b, &login{User: "ada"}) })
	b.Run("order", func(b *testing.B) { benchmarkCopy(b, newOrder()) })
	b.Run("document", func(b *testing.B) { benchmarkCopy(b, newDocument()) })
	b.Run("map of ints", func(b *testing.B) { benchmarkCopy(b, map[string]int{"a": 1, "b": 2, "c": 3}) })
	b.Run("map of structs", func(b *testing.B) { benchmarkCopy(b, map[string]tick{"a": {}, "b": {}, "c": {}}) })
	b.Run("chain of 100", func(b *testing.B) { benchmarkCopy(b, newChain(100)) })
}

func BenchmarkMsgpackRoundTrip(b *testing.B) {
	b.Run("order", func(b *testing.B) { benchmarkRoundTrip(b, newOrder()) })
	b.Run("document", func(b *testing.B) { benchmarkRoundTrip(b, newDocument()) })
}

func benchmarkCopy[T any](b *testing.B, v T) {
	p := deepcopy.For(reflect.TypeFor[T]())
	b.ReportAllocs()
	b.ResetTimer()
	for range b.N { // b.Loop would cost as much as a flat copy
		if _, _, err := deepcopy.Copy(p, v); err != nil {
			b.Fatal(err)
		}
	}
}

func benchmarkRoundTrip[T any](b *testing.B, v T) {
	b.ReportAllocs()
	for b.Loop() {
		var decoded T
		body, err := msgpack.Marshal(v)
		if err == nil {
			err = msgpack.Unmarshal(body, &decoded)
		}
		require.NoError(b, err)
	}
}
