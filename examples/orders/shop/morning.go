package shop

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/mq/mq"
)

var morning = []struct {
	topic string
	order Order
}{
	{"orders.eu.paid", Order{1, "ana", "Lisbon"}},
	{"orders.eu.paid", Order{2, "ana", "Lisbon"}},
	{"orders.us.paid", Order{3, "ben", "Boston"}},
	{"orders.us.paid", Order{4, "cho", ""}},
	{"orders.eu.cancelled", Order{5, "dev", "Dublin"}},
}

// runMorning publishes a morning's orders, and then prints what each subscriber made of them.
func runMorning(ctx context.Context, m *mq.MQ, out io.Writer) error {
	var europeLog, warehouseLog strings.Builder
	europe, warehouse, err := openShop(m, &europeLog, &warehouseLog)
	if err != nil {
		return err
	}
	letters := warehouse.DeadLetters()

	fmt.Fprintln(out, "Published")
	for _, event := range morning {
		if err := m.PublishContext(ctx, event.topic, event.order); err != nil {
			return err
		}
		fmt.Fprintf(out, "  %v  %s\n", event.order, event.topic)
	}
	if err := finish(ctx, europe, warehouse); err != nil {
		return err
	}

	fmt.Fprintf(out, "\nEurope, on orders.eu.#\n%s", &europeLog)
	fmt.Fprintf(out, "\nWarehouse, on orders.*.paid: a retry holds back only its own customer\n%s", &warehouseLog)
	fmt.Fprintln(out, "\nDead letters")
	for l := range letters {
		fmt.Fprintf(out, "  %v  %s by %s: %v\n", l.Value, l.Reason, l.Subscription, l.Err)
		if err := m.Discard(ctx, l); err != nil { // a broker would keep its copy
			return err
		}
	}
	return nil
}

// finish ends subscriptions once they have handled all that was published. In memory m.Wait would
// do, but it knows nothing of messages that are still on a broker.
func finish(ctx context.Context, subs ...*mq.Subscription) error {
	for _, sub := range subs {
		if err := sub.Unsubscribe(); err != nil {
			return err
		}
		select {
		case <-sub.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
