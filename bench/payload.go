package bench

import (
	"bytes"
	"strconv"
	"time"
)

// An order is a flat value of 32 bytes.
type order struct {
	ID       int64
	Customer int64
	Quantity int64
	Amount   float64
}

// An invoice is a nested value, which a bus must copy or encode for its handlers to own it.
type invoice struct {
	ID      int64
	Address *address
	Lines   []line
	Tags    []string
	Notes   map[string]string
}

type address struct{ Street, City string }

type line struct {
	SKU      string
	Quantity int64
	Price    float64
}

var (
	flat   = order{ID: 1001, Customer: 42, Quantity: 3, Amount: 59.97}
	nested = invoice{
		ID:      1001,
		Address: &address{"12 Harbour Street", "Lisbon"},
		Lines:   []line{{"tea-green", 2, 4.5}, {"tea-black", 1, 3.9}, {"teapot", 1, 24}},
		Tags:    []string{"gift", "express"},
		Notes:   map[string]string{"source": "web", "coupon": "WINTER", "locale": "pt-PT"},
	}
	kibibyte = bytes.Repeat([]byte("01234567"), 128)
)

// A refund is another event than an order, with the same fields.
type refund order

// A signup has strings and a time, but nothing that a handler could change for another.
type signup struct {
	ID, Name, Email, Country string
	At                       time.Time
	Verified                 bool
}

// A reading is a flat value of 512 bytes.
type reading struct {
	Sensor  int64
	Samples [63]float64
}

// A branch is a recursive value.
type branch struct {
	Name        string
	Left, Right *branch
}

func newTree(depth int) *branch {
	if depth == 0 {
		return nil
	}
	return &branch{"level-" + strconv.Itoa(depth), newTree(depth - 1), newTree(depth - 1)}
}

var (
	newcomer = signup{"u-1001", "Ana Costa", "ana@example.com", "PT", time.Unix(1_700_000_000, 0), true}
	document = map[string]any{
		"id": "evt-1001", "amount": 59.97, "paid": true, "tags": []any{"gift", "express"},
		"customer": map[string]any{"name": "Ana Costa", "country": "PT", "score": 0.93},
	}
)
