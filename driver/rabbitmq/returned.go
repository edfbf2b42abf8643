package rabbitmq

import (
	"cmp"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

// This file restores the order of the messages that a queue has taken back.

// fenceAfter is how long a reader waits for more before it asks whether there is any.
const fenceAfter = 50 * time.Millisecond

// A fence is an empty message that a reader sends to its own queue. All that was there before comes
// before it. Whoever gets one acknowledges it.
func (n namespace) fence(queue, id string) envelope {
	e := n.addressed(queue, &driver.Message{})
	e.Headers = amqp.Table{headerFence: id}
	return e
}

// timesReturned says how often a quorum queue has taken a delivery back, which restores its order.
//
// The queue serves returned messages first, in the order of their return. So a consumer that takes
// only some of them, and gives those back, moves them behind the others. But it also raises their
// count: the true order is by falling count, and then as served.
func timesReturned(d *amqp.Delivery) int64 {
	if !d.Redelivered {
		return 0
	}
	acquired, _ := d.Headers["x-acquired-count"].(int64)
	delivered, _ := d.Headers["x-delivery-count"].(int64)
	return max(acquired, delivered, 1)
}

// ranked is something made of a delivery, with that delivery's timesReturned.
type ranked[T any] struct {
	value   T
	returns int64
}

// restoreOrder sorts what is in the order that it was served.
func restoreOrder[T any](served []ranked[T]) {
	slices.SortStableFunc(served, func(a, b ranked[T]) int { return cmp.Compare(b.returns, a.returns) })
}
