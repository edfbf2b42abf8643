// Orders runs a small shop on the bus, to show wildcards, order per customer, a retry and a dead letter.
// The handlers are in shop/shop.go.
//
//	go run ./examples/orders         # one morning
//	go run ./examples/orders -live   # under load, with the debug page
package main

import (
	"context"
	"os"

	"github.com/mq/mq/examples/orders/shop"
)

func main() {
	shop.Main(func(ctx context.Context, c shop.Config) error { return shop.Run(ctx, c, os.Stdout) })
}
