// Orders runs a small shop on the bus, to show wildcards, order per customer, a retry and a dead letter.
//
//	go run ./examples/orders
package main

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"

	"github.com/mq/mq"
)

func main() {
	m := newBus()
	if err := errors.Join(runShop(context.Background(), m, os.Stdout), m.Close()); err != nil {
		log.Fatal(err)
	}
}

// newBus returns a bus that logs nothing, since the shop prints its own dead letters.
func newBus() *mq.MQ {
	return mq.NewMQ(mq.WithLogger(slog.New(slog.DiscardHandler)))
}
