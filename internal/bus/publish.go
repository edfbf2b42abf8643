package bus

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
	"github.com/mq/mq/internal/outbox"
	"github.com/mq/mq/internal/routecache"
)

// Publish publishes a value in an interface.
//
// A bus in memory with nothing to intercept a message skips the Backend, here and in the two functions
// below. A description that went through an interface would move to the heap.
func (b *Bus) Publish(ctx context.Context, meta *message.Meta, v any) error {
	if b.intercepts(ctx) || v == nil {
		return b.intercept(ctx, &message.Message[any]{Meta: *meta, Value: v})
	}
	return b.routeAndSend(ctx, meta, v)
}

// PublishTyped is Publish for a value that need not be boxed. It overwrites *v.
func PublishTyped[T any](ctx context.Context, b *Bus, meta *message.Meta, v *T) error {
	cached, running, direct := b.lookUp(ctx, meta.Topic)
	for e := cached; e != nil; e = e.Next {
		rt := &e.Route
		if _, ok := rt.info.Marker.(*T); !ok {
			continue
		}
		if rt.fastPath && running && meta.IsBare() { // This is all that send would do.
			meta.TypeName = &rt.info.Name
			if size, err := deepcopy.Replace(rt.info.Plan, v); err != nil || join(rt.to, meta, v, int64(size+len(meta.Key))) {
				return err
			}
			if backlog.Forecast(rt.to, 0) > 1 { // It is in a burst, or has a wide fan-out.
				b.routes.cache.Favour(cached)
			}
		}
		return send(ctx, b, rt, meta, v)
	}
	if t := reflect.TypeFor[T](); direct && t.Kind() != reflect.Interface {
		return resolveAndSend(ctx, b, t, meta, v)
	}
	markWriter[T](meta)
	return b.Publish(ctx, meta, *v)
}

// lookUp is all of a typed publish's start that does not depend on its type. Generic code is compiled in
// users' packages, where each of these steps would be a call of its own.
func (b *Bus) lookUp(ctx context.Context, topic string) (cached *routecache.Entry[route], running, direct bool) {
	if b.intercepted || outbox.Carries(ctx) {
		return nil, false, false
	}
	return b.routes.cache.Get(topic), b.Scheduler.Running(), true
}

// PublishBatch publishes all of the values or none, each with the description.
func PublishBatch[T any](ctx context.Context, b *Bus, meta message.Meta, values []T) error {
	if len(values) > 1 && meta.Has(message.ID) {
		return fmt.Errorf("%w: WithID would give %d messages one id", errs.ErrBadValue, len(values))
	}
	if b.Scheduler.Refuses(ctx) {
		return errs.ErrClosed
	}
	if t := reflect.TypeFor[T](); t.Kind() != reflect.Interface && len(values) > 0 && !b.intercepts(ctx) {
		rt, err := b.ownRoute(meta.Topic, t)
		if err != nil {
			return err
		}
		if !rt.perSubscriber {
			all, err := prepareAll(b, rt, meta, values)
			if err != nil {
				return err
			}
			return b.admitAll(ctx, all)
		}
	}
	markWriter[T](&meta)
	msgs := make([]message.Message[any], len(values))
	for i, v := range values {
		msgs[i] = message.Message[any]{Meta: meta, Value: v}
	}
	return b.interceptBatch(ctx, msgs)
}

func (b *Bus) intercepts(ctx context.Context) bool { return b.intercepted || outbox.Carries(ctx) }

// markWriter keeps what a T that is an interface says about its value, which boxing would lose.
func markWriter[T any](meta *message.Meta) {
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Interface && msgtype.Of(t).Writer {
		meta.Set(message.Option{Kind: message.Writer})
	}
}

func (b *Bus) routeAndSend(ctx context.Context, meta *message.Meta, v any) error {
	t := reflect.TypeOf(v)
	if rt := b.routes.cached(meta.Topic, t); rt != nil {
		return send(ctx, b, rt, meta, &v)
	}
	return resolveAndSend(ctx, b, t, meta, &v)
}

func resolveAndSend[T any](ctx context.Context, b *Bus, t reflect.Type, meta *message.Meta, v *T) error {
	scratch, err := b.resolve(meta.Topic, t)
	if err != nil {
		return err
	}
	defer scratch.release()
	return send(ctx, b, &scratch.route, meta, v)
}

// send prepares and admits one message. T is the route's type, or any. It overwrites *v.
func send[T any](ctx context.Context, b *Bus, rt *route, meta *message.Meta, v *T) error {
	if len(rt.watched) > 0 && rt.outdated() {
		return resolveAndSend(ctx, b, rt.info.Type, meta, v)
	}
	if rt.boxed && !isAny[T]() {
		boxed := any(*v)
		return send(ctx, b, rt, meta, &boxed)
	}
	if !b.Scheduler.Running() && b.Scheduler.Refuses(ctx) {
		return errs.ErrClosed
	}
	to, size, parts, err := prepare(b, rt, meta, v)
	taken := len(to) > 0
	switch {
	case err != nil:
	case parts != nil:
		return b.admitAll(ctx, prepared{rt, parts, 1, message.Message[any]{Meta: *meta, Value: *v}})
	case !taken:
		err = b.needsRoute(meta)
	case meta.Delay() > 0 || !join(to, meta, v, size):
		taken, err = b.admitNew(ctx, &backlog.Admission{Part: startBlock(rt.info, to, meta, v, size), Total: 1}, meta)
	}
	if err == nil {
		countPublished(b, rt, 1, meta, v, taken)
	}
	return err
}

// sendAll is send for messages that go out together or not at all.
func (b *Bus) sendAll(ctx context.Context, msgs []message.Message[any]) error {
	all := make([]prepared, len(msgs))
	for i, msg := range msgs {
		rt, err := b.ownRoute(msg.Topic, reflect.TypeOf(msg.Value))
		if err == nil {
			all[i], err = prepareAll(b, rt, msg.Meta, []any{msg.Value})
		}
		if err != nil {
			return InBatchOf(len(msgs), i, err)
		}
	}
	return b.admitAll(ctx, all...)
}

// InBatchOf says which of n values an error is about.
func InBatchOf(n, i int, err error) error {
	if n == 1 || errors.Is(err, errs.ErrClosed) { // Callers compare that one with ==.
		return err
	}
	return fmt.Errorf("value %d of the batch: %w", i, err)
}
