package deepcopy_test

import (
	"fmt"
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
	branch struct {
		Name        string
		Left, Right *branch
	}
	// An optional is shaped like a protobuf message.
	optional struct {
		Name   *string
		Count  *int64
		Choice any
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

func newTree(depth int) *branch {
	if depth == 0 {
		return nil
	}
	return &branch{"branch", newTree(depth - 1), newTree(depth - 1)}
}

func sliceOf[E any](length int, elem func() E) []E {
	s := make([]E, length)
	for i := range s {
		s[i] = elem()
	}
	return s
}

func mapOf[E any](length int, elem func() E) map[string]E {
	m := map[string]E{}
	for i := range length {
		m[fmt.Sprint("key-", i)] = elem()
	}
	return m
}

func BenchmarkCopy(b *testing.B) {
	benchmarkCopy(b, "numbers", tick{ID: 1})
	benchmarkCopy(b, "strings", login{"ada", "example.com", time.Now()})
	benchmarkCopy(b, "1KiB", make([]byte, 1024))
	benchmarkCopy(b, "pointer", &login{User: "ada"})
	benchmarkCopy(b, "order", newOrder())
	benchmarkCopy(b, "document", newDocument())
	benchmarkCopy(b, "tree", newTree(6))
	benchmarkCopy(b, "chain", newChain(100))
	for _, n := range []int{4, 100, 50_000} {
		name := func(shape string) string { return fmt.Sprint(shape, "-", n) }
		text := func() string { return "some text" }
		benchmarkCopy(b, name("texts"), sliceOf(n, text))
		benchmarkCopy(b, name("times"), sliceOf(n, func() login { return login{At: time.Now()} }))
		benchmarkCopy(b, name("pointers"), sliceOf(n, func() *line { return &line{"tea", 2} }))
		benchmarkCopy(b, name("documents"), sliceOf(n, newDocument))
		benchmarkCopy(b, name("optionals"), sliceOf(n, func() optional {
			return optional{Name: new("ada"), Count: new(int64(2)), Choice: &line{"tea", 2}}
		}))
		benchmarkCopy(b, name("map-of-texts"), mapOf(n, text))
		benchmarkCopy(b, name("map-of-ints"), mapOf(n, func() int { return 1 }))
		benchmarkCopy(b, name("map-of-any"), mapOf(n, func() any { return 1.5 }))
		benchmarkCopy(b, name("map-of-structs"), mapOf(n, func() line { return line{"tea", 2} }))
	}
}

// benchmarkCopy sets a copy, and a copy of that, beside a round trip through msgpack.
func benchmarkCopy[T any](b *testing.B, name string, v T) {
	first := deepcopy.For(reflect.TypeFor[T]())
	own, _, err := deepcopy.Copy(first, v)
	require.NoError(b, err)
	run := func(side string, p *deepcopy.Plan, v T) {
		b.Run(name+side, func(b *testing.B) {
			b.ReportAllocs()
			for range b.N { // b.Loop would cost as much as a flat copy
				if _, _, err := deepcopy.Copy(p, v); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("/copy", first, v)
	run("/again", first.Again(), own)
	b.Run(name+"/msgpack", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			body, err := msgpack.Marshal(v)
			if err == nil {
				err = msgpack.Unmarshal(body, new(T))
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	})
}
