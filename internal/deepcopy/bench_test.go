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
	b.Run("numbers", benchmarkCopy(tick{ID: 1}))
	b.Run("strings", benchmarkCopy(login{"ada", "example.com", time.Now()}))
	b.Run("1KiB", benchmarkCopy(make([]byte, 1024)))
	b.Run("pointer", benchmarkCopy(&login{User: "ada"}))
	b.Run("order", benchmarkCopy(newOrder()))
	b.Run("document", benchmarkCopy(newDocument()))
	b.Run("map of ints", benchmarkCopy(map[string]int{"a": 1, "b": 2, "c": 3}))
	b.Run("map of structs", benchmarkCopy(map[string]tick{"a": {}, "b": {}, "c": {}}))
	b.Run("chain of 100", benchmarkCopy(newChain(100)))
	b.Run("chain of 1000", benchmarkCopy(newChain(1000)))
	b.Run("chain of 10000", benchmarkCopy(newChain(10_000)))
}

func BenchmarkMsgpackRoundTrip(b *testing.B) {
	b.Run("order", benchmarkRoundTrip(newOrder()))
	b.Run("document", benchmarkRoundTrip(newDocument()))
}

func benchmarkCopy[T any](v T) func(*testing.B) {
	return func(b *testing.B) {
		p := deepcopy.For(reflect.TypeFor[T]())
		b.ReportAllocs()
		for b.Loop() {
			if _, _, err := deepcopy.Copy(p, v); err != nil {
				b.Fatal(err)
			}
		}
	}
}

func benchmarkRoundTrip[T any](v T) func(*testing.B) {
	return func(b *testing.B) {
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
}
