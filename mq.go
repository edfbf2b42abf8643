// Package mq is an in-process message bus. A trie with AMQP's wildcards routes published values to
// typed handlers, with order per key, retries and dead letters.
//
//	m := mq.NewMQ()
//	defer m.Close()
//
//	m.Subscribe("orders.*.paid", mq.Func(func(ctx context.Context, o Order) error { return ship(ctx, o) }))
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

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/guard"
	"github.com/mq/mq/internal/letters"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/sealed"
)

// MQ is a message bus, made by [NewMQ]. It is safe for concurrent use, by its own handlers too.
type MQ struct {
	core
	_ sync.Mutex // It makes a bus within a message a live object, which is not copied.
}

// The aliases like this one give an embedded field an unexported name, and so keep it from users. YAML
// encoders have to be told to leave such a field alone.
type core = sealed.Field[*bus.Bus]

// NewMQ returns a bus. It panics, naming the option, if one has an invalid value.
func NewMQ(opts ...Option) *MQ {
	b, err := bus.New(convert(opts, func(o Option) bus.Option { return o }), bus.Errors{Undelivered: newUndeliveredError, Public: publicError})
	if err != nil {
		panic(fmt.Errorf("mq: NewMQ: %w", err))
	}
	return &MQ{core: sealed.New(b)}
}

func (m *MQ) bus() *bus.Bus {
	b := *sealed.Get(&m.core)
	if b == nil {
		panic("mq: an MQ has to be made by NewMQ")
	}
	return b
}

// convert returns nil for an empty list.
func convert[From, To any](list []From, f func(From) To) []To {
	converted := slices.Grow([]To(nil), len(list))
	for _, item := range list {
		converted = append(converted, f(item))
	}
	return converted
}

// Publish is [MQ.PublishContext] with no context.
func (m *MQ) Publish(topic string, v any, opts ...PublishOption) error {
	return m.PublishContext(context.Background(), topic, v, opts...)
}

// PublishContext sends a deep copy of v to every subscription that takes it, or to none. It does
// not wait for handlers, and a message that nobody takes is no error.
//
// If a backlog is full it waits for room, until ctx ends or the publish timeout passes, and then
// returns an error that wraps [ErrFull]. Nothing of ctx reaches the handlers.
func (m *MQ) PublishContext(ctx context.Context, topic string, v any, opts ...PublishOption) error {
	var meta message.Meta
	if err := describe(&meta, topic, opts); err != nil {
		return err
	}
	return m.bus().Publish(ctx, &meta, v)
}

// Wait returns once every accepted message is settled, including retries, delayed messages and what
// handlers publish meanwhile. It ignores paused subscriptions, unsubscribed pullers and groups without
// members. It fails if ctx ends first, or if a handler calls it, since it would wait for itself.
//
// On a driver it covers only what this process has received so far.
func (m *MQ) Wait(ctx context.Context) error { return m.bus().Wait(ctx) }

// Close is [MQ.Shutdown] with 30 seconds to do it.
func (m *MQ) Close() error { return m.bus().Close() }

// Shutdown refuses outside publishes, delivers all backlogs, with their retries and what handlers
// publish meanwhile, and waits. When ctx ends it cancels the handlers' contexts, hands out no further
// message, and returns.
//
// What is left comes back in an [*UndeliveredError], and every later call returns the same. It does
// not wait for paused, pull or memberless backlogs, nor for a delay that ends after the deadline
// or that is published meanwhile.
//
// Called from a handler, it begins the shutdown, with the deadline of ctx, and returns nil.
func (m *MQ) Shutdown(ctx context.Context) error { return m.bus().Shutdown(ctx) }

// UndeliveredError holds what a shutdown could not deliver. The messages can be saved as JSON, and
// given to [MQ.Redrive] on the next bus. Stored dead letters are not among them; see
// [MQ.ListDeadLetters].
type UndeliveredError struct {
	// Messages is in key order. It includes the messages of calls that were still running.
	// The letters that several subscriptions have of one message may share their Value, so to change
	// one, replace it.
	Messages []*DeadLetter

	cause error
}

func newUndeliveredError(n int, messages iter.Seq[letters.Letter], cause error) error {
	e, all := &UndeliveredError{make([]*DeadLetter, 0, n), cause}, make([]DeadLetter, n)
	for l := range messages {
		e.Messages = append(e.Messages, all[len(e.Messages)].fill(&l))
	}
	return e
}

// Error counts the messages.
func (e *UndeliveredError) Error() string {
	text := fmt.Sprintf("mq: shut down with undelivered messages (%d)", len(e.Messages))
	if e.cause != nil {
		text += ": " + e.cause.Error()
	}
	return text
}

// Unwrap returns the error of the shutdown's context, if that had ended.
func (e *UndeliveredError) Unwrap() error { return e.cause }

// These two are returned bare, so they may be compared with ==.
var (
	// ErrMQClosed says that the bus has shut down, or has begun to.
	ErrMQClosed error
	// ErrBadUnsubscription says that Unsubscribe has been called before.
	ErrBadUnsubscription error
)

// These are wrapped in errors that name the cause. Test for them with [errors.Is].
var (
	// ErrBadSubscription says that a handler or a subscription's options cannot be used.
	ErrBadSubscription error
	// ErrBadTopic says that a topic or pattern is longer than 255 bytes.
	ErrBadTopic error
	// ErrBadValue says that a value or its options cannot be published.
	ErrBadValue error
	// ErrTooLarge says that a value is over 64 MiB, or more than 10,000 levels deep.
	ErrTooLarge error
	// ErrNoRoute says that no subscription takes a message that has to be taken.
	ErrNoRoute error
	// ErrFull says that a backlog had no room.
	ErrFull error
	// ErrLeaseLost says that a pulled message is no longer the caller's to settle.
	ErrLeaseLost error
)

// They are set here so that their documentation names no internal package.
func init() {
	ErrMQClosed, ErrBadUnsubscription, ErrBadSubscription = errs.ErrClosed, errs.ErrBadUnsubscription, errs.ErrBadSubscription
	ErrBadTopic, ErrBadValue, ErrTooLarge = errs.ErrBadTopic, errs.ErrBadValue, deepcopy.ErrTooLarge
	ErrNoRoute, ErrFull, ErrLeaseLost = errs.ErrNoRoute, errs.ErrFull, backlog.ErrLeaseLost
}

// PanicError is a panic in users' code that the bus has recovered, or a call of [runtime.Goexit].
type PanicError struct {
	Value any    // given to panic; nil for Goexit
	Stack []byte // panics at one place share it, so it must not be changed
}

// Error gives the panic's value, without the stack.
func (e *PanicError) Error() string { return (*guard.Panic)(e).Error() }

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error { return (*guard.Panic)(e).Unwrap() }

// publicError gives a bare panic the type that users know. errors.As finds a wrapped one anyway.
func publicError(err error) error {
	if p, ok := err.(*guard.Panic); ok { //nolint:errorlint // See above.
		return (*PanicError)(p)
	}
	return err
}
