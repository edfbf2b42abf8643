package bench

import "bytes"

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
