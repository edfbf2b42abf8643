package mq

import (
	"context"
	"sync"

	"github.com/mq/mq/internal/bus"
)

// A Subscription is a handler's place on a bus.
type Subscription struct {
	sub *bus.Subscription
	_   sync.Mutex // It is a live object, as an MQ is.
}

func publicSubscription(s *bus.Subscription, err error) (*Subscription, error) {
	if err != nil {
		return nil, err
	}
	return &Subscription{sub: s}, nil
}

// Subscribe has handler called with each value published on a topic that matches pattern, from the
// time it returns. The handler is
//
//	func([context.Context,] T) [error]
//
// where T is the value's type, a type that the value converts to, or a [Message] of either. An
// error or a panic leads to a retry, and in the end to a [DeadLetter].
func (m *MQ) Subscribe(pattern string, handler any, opts ...SubscribeOption) (*Subscription, error) {
	signature, err := bus.SignatureOf(handler)
	if err != nil {
		return nil, err
	}
	invoker, err := newInvoker(signature)
	if err != nil {
		return nil, err
	}
	return publicSubscription(m.bus().Subscribe(pattern, invoker, signature.TakesContext, internalOptions(opts)))
}

// Unsubscribe stops routing to the subscription and returns at once. What was published before is
// still delivered, or, in a group, left to the other members. A second call returns
// [ErrBadUnsubscription].
//
// A [Puller] can still receive its backlog, but nothing waits for that. After one lease with no
// Receive and no unsettled delivery it ends, and the rest is dropped and logged.
func (s *Subscription) Unsubscribe() error { return s.sub.Unsubscribe() }

// Done returns a channel that is closed once the subscription has ended and its last handler call
// has returned.
func (s *Subscription) Done() <-chan struct{} { return s.sub.Done() }

// Err returns why the subscription ended: its context's cause, an eviction, a deleted group or
// [ErrMQClosed]. It is nil while the subscription lives, and after Unsubscribe or [WithLimit].
func (s *Subscription) Err() error { return s.sub.Err() }

// Name returns the name in the subscription's dead letters and statistics: its group's, the one
// from [WithName], or else one made of its pattern and a number.
func (s *Subscription) Name() string { return s.sub.Binding.Name() }

// SubscriptionName returns the [Subscription.Name] of the handler from whose context ctx derives, or "".
func SubscriptionName(ctx context.Context) string { return bus.SubscriptionName(ctx) }

// Pause starts no further calls until Resume, though one that a worker has already taken still runs.
// The backlog goes on filling, and the other members of a group go on working.
func (s *Subscription) Pause() { s.sub.Consumer.SetPaused(true) }

// Resume undoes Pause.
func (s *Subscription) Resume() { s.sub.Consumer.SetPaused(false) }

// ResumeKey puts back the dead letters of a key that has failed under [WithFailKey], in order and
// ahead of its newer messages, with their attempts reset. To skip one, [MQ.Discard] it first. A key
// that has not failed is left alone.
func (s *Subscription) ResumeKey(ctx context.Context, key string) error {
	return s.sub.ResumeKey(ctx, key)
}

// DeclareGroup creates a group without members, whose backlog fills from now on. If the group
// exists, it only checks that the patterns and options agree. Options that are about one member, such
// as [WithConcurrency], do nothing here.
func (m *MQ) DeclareGroup(ctx context.Context, name, pattern string, opts ...SubscribeOption) error {
	return m.bus().DeclareGroup(ctx, pattern, append(internalOptions(opts), WithGroup(name)))
}

// DeleteGroup ends a group and its members, and drops its backlog. Its dead letters stay. If there
// is no such group, the error wraps [ErrNoRoute].
func (m *MQ) DeleteGroup(ctx context.Context, name string) error {
	return m.bus().DeleteGroup(ctx, name)
}
