package mq

import (
	"context"
	"reflect"
)

// This file has what may stand between a door and the routes, in this order: publish middleware,
// telemetry, and a driver, which takes the message instead.

// stageKey finds, in a context, the batch that collects messages which have passed the middleware.
type stageKey struct{}

func (m *MQ) intercept(ctx context.Context, msg *Message[any]) error {
	if m.hub.Refuses(ctx) {
		return ErrMQClosed
	}
	if err := introduce(msg); err != nil {
		return err
	}
	if m.publishChain == nil {
		return m.submit(ctx, *msg)
	}
	if ctx.Value(stageKey{}) != nil { // a middleware's own publish is no part of the batch
		ctx = context.WithValue(ctx, stageKey{}, nil)
	}
	return m.throughMiddleware(ctx, msg)
}

func (m *MQ) interceptBatch(ctx context.Context, msgs []Message[any]) error {
	var staged []Message[any]
	staging := context.WithValue(ctx, stageKey{}, &staged)
	for i := range msgs {
		err := introduce(&msgs[i])
		if err == nil && m.publishChain != nil {
			err = m.throughMiddleware(staging, &msgs[i])
		}
		if err != nil {
			return inBatchOf(len(msgs), i, err)
		}
	}
	if m.publishChain != nil {
		msgs = staged
	}
	if len(msgs) == 0 {
		return nil
	}
	return m.submit(ctx, msgs...)
}

func (m *MQ) throughMiddleware(ctx context.Context, msg *Message[any]) error {
	return guard(func() error { return m.publishChain(ctx, *msg) })
}

// afterMiddleware is the innermost handler of the publish middleware.
func (m *MQ) afterMiddleware(ctx context.Context, msg Message[any]) error {
	if err := introduce(&msg); err != nil { // the value may be another by now
		return err
	}
	if staged, ok := ctx.Value(stageKey{}).(*[]Message[any]); ok {
		*staged = append(*staged, msg)
		return nil
	}
	return m.submit(ctx, msg)
}

// introduce checks a message and completes its description.
func introduce(msg *Message[any]) error {
	if msg.Value == nil {
		return errNilValue
	}
	k, err := publishable(msg.Topic, reflect.TypeOf(msg.Value))
	if err != nil {
		return err
	}
	msg.identify()
	return describe(k, &msg.Meta, msg.Value)
}

func (m *MQ) submit(ctx context.Context, msgs ...Message[any]) error {
	if m.telemetry != nil {
		return m.dispatchMeasured(ctx, msgs)
	}
	return m.dispatch(ctx, msgs)
}

func (m *MQ) dispatch(ctx context.Context, msgs []Message[any]) error {
	switch msg := &msgs[0]; {
	case m.refusesTransaction(ctx):
		return errNoTransactions
	case m.remote != nil:
		return m.remote.publish(ctx, msgs)
	case len(msgs) == 1:
		return m.routeAndSend(ctx, &msg.Meta, msg.Value)
	}
	return m.sendAll(ctx, msgs)
}
