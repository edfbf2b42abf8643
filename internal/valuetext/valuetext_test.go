package valuetext

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"math/big"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
)

type (
	password  string
	secretKey []byte
	card      struct{ Number string }
	titled    struct{ A, B int }
	grumpy    int
	header    struct{ Version int }
	cache     struct {
		sync.Mutex
		Entries map[string]int
	}
	order struct {
		ID      int
		Address string
	}
	node struct{ Left, Right *node }
)

func (password) String() string   { return "***" }
func (secretKey) String() string  { return "***" }
func (card) LogValue() slog.Value { return slog.StringValue("a card") }
func (titled) String() string     { return "a title" }
func (grumpy) String() string     { panic("no") }

var page = Style{Limit: 4 << 10}

func TestText(t *testing.T) {
	for want, v := range map[string]any{
		`"a\n<b>"`:                  "a\n<b>",
		`3 bytes "a\xffb"`:          []byte("a\xffb"),
		`{ID: 1, Address: ""}`:      &order{ID: 1},
		`{2: "b", 10: "a"}`:         map[int]string{10: "a", 2: "b"},
		`{"a": nil, "b": [1, NaN]}`: map[string]any{"b": []float64{1, math.NaN()}, "a": nil},
		`{header: {Version: 2}}`:    struct{ header }{header{2}},
		`{A: 1, B: 2}`:              titled{1, 2},
		`a card`:                    card{"4111"},

		`[a title, ***, ***, (valuetext.secretKey), a card]`:  []any{titled{}, password("pw"), secretKey("k"), make(secretKey, 200), &card{"4111"}},
		`[1970-01-01 00:00:00 +0000 UTC, 1.5s, 7, "oh"]`:      []any{time.Unix(0, 0).UTC(), 1500 * time.Millisecond, big.NewInt(7), errors.New("oh")},
		`[(*valuetext.cache), (chan int), (context.Context)]`: []any{&cache{}, make(chan int), context.Background()},
		`{Out: (*strings.Builder)}`:                           struct{ Out io.Writer }{new(strings.Builder)},
		`(*valuetext.cache)`:                                  &cache{Entries: map[string]int{"a": 1}},
		`(showing this panicked with a string)`:               grumpy(1),
		`{Shown: 1}`: struct {
			Shown  int
			hidden int
			Token  string `json:"-"`
			Pin    string `msgpack:"-"`
		}{1, 2, "t", "p"},
	} {
		assert.Equal(t, want, page.Text(reflect.ValueOf(v)))
	}
}

func TestTextIsBounded(t *testing.T) {
	cycle := new(node)
	cycle.Left, cycle.Right = cycle, cycle
	var itself any
	itself = &itself
	wide := make(map[int]int)
	for i := range 1000 {
		wide[i] = i
	}
	for _, v := range []any{cycle, itself, wide, make([]struct{}, math.MaxInt), strings.Repeat("é", 1<<20)} {
		text := page.Text(reflect.ValueOf(v))
		assert.LessOrEqual(t, len(text), page.Limit+utf8.UTFMax)
		assert.True(t, strings.Contains(text, "…") || len(text) > page.Limit, "nothing shows that it was cut")
	}
}
