package shop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/mqdebug"
)

// runLive keeps the shop busy until ctx ends, and serves its debug page.
func runLive(ctx context.Context, m *mq.MQ, port int, out io.Writer) error {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	defer listener.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	dropAtExit := mq.WithContext(ctx) // the orders are made up, so nobody need wait for them
	if _, _, err := openShop(m, io.Discard, io.Discard, dropAtExit); err != nil {
		return err
	}
	// This one cannot keep up with the peaks, so its depth rises and falls.
	index := func(Order) { time.Sleep(7 * time.Millisecond) }
	if _, err := m.Subscribe("orders.#", index, mq.WithName("search-index"), dropAtExit); err != nil {
		return err
	}

	server := &http.Server{Handler: mqdebug.Handler(m, mqdebug.WithValues(), mqdebug.WithActions()), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	fmt.Fprintf(out, "The shop is open. Watch it at http://%s/ and close it with Ctrl-C.\n", listener.Addr())

	for id, start := 1, time.Now(); ; id++ {
		perSecond := 100 + 80*math.Sin(time.Since(start).Seconds()/4)
		select {
		case <-time.After(time.Duration(float64(time.Second) / perSecond)):
		case err := <-served:
			return err
		case <-ctx.Done():
			return nil
		}
		topic, order := inventOrder(id)
		// A paused subscription fills up in the end, and the shop then turns customers away.
		if err := m.PublishContext(ctx, topic, order); err != nil && ctx.Err() == nil && !errors.Is(err, mq.ErrFull) {
			return err
		}
	}
}

// inventOrder makes up an order. A few of them are trouble.
func inventOrder(id int) (topic string, o Order) {
	o = Order{ID: id, Customer: fmt.Sprint("customer-", rand.N(500)), Address: "Lisbon"}
	switch {
	case id%3000 == 4:
		o.Address = ""
	case id%2000 == 8:
		o.Address = "Atlantis"
	default:
		return morning[rand.N(len(morning))].topic, o
	}
	return "orders.eu.paid", o
}
