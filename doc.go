// Package mq is an in-process message bus. A trie with AMQP's wildcards routes published values to
// typed handlers, with order per key, retries and dead letters.
//
//	m := mq.NewMQ()
//	defer m.Close()
//
//	m.Subscribe("orders.*.paid", func(ctx context.Context, o Order) error { return ship(ctx, o) })
//	m.Publish("orders.eu.paid", Order{ID: 7}, mq.WithKey("customer-42"))
//
// A topic is words joined by dots. In a pattern, the word * matches one word, and # any number of
// them. [Topic] is a second way to the same bus, checked by the compiler and free of reflection.
//
// The bus makes five promises:
//
//  1. Nothing accepted is lost. Once Publish returns nil, each subscription that took the message
//     acknowledges it, makes a [DeadLetter] of it, or hands it back in an [UndeliveredError].
//  2. Order holds per key within a subscription, through retries, concurrency and groups.
//  3. Nobody shares data: each handler call gets its own deep copy. Live objects, such as channels,
//     files, errors and pointers to structs with a lock, are passed as they are.
//  4. A handler may publish, subscribe, unsubscribe, close or panic, and memory is bounded.
//  5. An idle bus has no goroutine and no timer, unless its dead-letter channel is full. All of it
//     runs inside testing/synctest.
package mq
