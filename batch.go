package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/mq/mq/internal/backlog"
)

// WithBatch closes the batches of [Topic.SubscribeBatch] at count messages or at bytes, or once a
// smaller one has waited for wait. The defaults are 100, 1 MiB and no wait. Other kinds of
// subscription refuse it.
func WithBatch(count, bytes int, wait time.Duration) DefaultOption {
	return setting("WithBatch", func(s *settings) error {
		s.batching = backlog.Batching{Count: count, Bytes: int64(bytes), Wait: wait}
		s.stated |= statedBatch
		return cmp.Or(positive("the count", count), positive("the number of bytes", bytes), demand(wait >= 0, "the wait is negative"))
	})
}

// BatchError fails single members of a batch, by their index, each as its error says. Later members
// with the same key come again, with no attempt used. All others are acknowledged.
type BatchError map[int]error

// Error counts the failures and gives the first.
func (e BatchError) Error() string {
	if len(e) == 0 {
		return "no member of the batch failed"
	}
	first := slices.Min(slices.Collect(maps.Keys(e)))
	return fmt.Sprintf("%d of the batch failed; member %d: %v", len(e), first, e[first])
}

// SubscribeBatch is Subscribe for a handler of several messages at once, oldest first. An error
// fails them all, unless it is a [BatchError]. The slice is the handler's to keep.
func (t Topic[T]) SubscribeBatch(m *MQ, h func(context.Context, []Message[T]) error, opts ...SubscribeOption) (*Subscription, error) {
	if h == nil {
		return nil, fmt.Errorf("%w: the handler is nil", ErrBadSubscription)
	}
	s, err := m.newSubscription(batchRole, reflect.TypeFor[T](), opts)
	if err != nil {
		return nil, err
	}
	if m.telemetry != nil {
		h = measureBatches(s, h)
	}
	s.consumer.Handler, s.consumer.Batching = &batches[T]{s, h}, &s.cfg.batching
	return m.start(s, string(t))
}

// collect goes through a claim in order. It calls give with stretches of messages that share
// nothing once they are assigned, and refuse for one that the consumer cannot be given.
func collect[T any](s *Subscription, c *backlog.Claim, give func(backlog.Ref, []Message[T]), refuse func(backlog.Ref, backlog.Verdict)) {
	var ref backlog.Ref
	var one []Message[T]
	values := reader{target: &s.target}
	for n, span := range c.Spans() {
		ref.Span, ref.Index = int32(n), int32(span.From)
		if b, ok := typedBlock[T](span.Payload()); ok && b.kind.flat && span.Attempts() == 0 {
			give(ref, b.msgs[span.From:span.To])
			ref = ref.Plus(span.To - span.From)
			continue
		}
		p := payloadOf(span.Payload())
		for i := span.From; i < span.To; i, ref = i+1, ref.Plus(1) {
			if v, unfit := values.read(p, i); unfit != nil {
				refuse(ref, *unfit)
			} else {
				one = append(one[:0], Message[T]{*position{p, i, span.Attempts() + 1}.meta(), valueAs[T](v)})
				give(ref, one)
			}
		}
	}
}

// batches delivers claims to a handler, one call each.
type batches[T any] struct {
	*Subscription
	handler func(context.Context, []Message[T]) error
}

// Handle implements backlog.Handler.
func (d *batches[T]) Handle(c *backlog.Claim) {
	call := batchCall{Subscription: d.Subscription, claim: c}
	returned := false
	defer func() {
		if !returned {
			call.judge(d.panicked(recover()))
		}
	}()
	if d.cancelled() {
		c.Judge(slices.Repeat([]backlog.Verdict{{Outcome: backlog.Return}}, c.Len())...)
		returned = true
		return
	}
	msgs := make([]Message[T], 0, c.Len())
	collect(d.Subscription, c, func(ref backlog.Ref, stretch []Message[T]) {
		if len(call.stopped) == 0 {
			msgs = append(msgs, stretch...)
			return
		}
		for i, msg := range stretch {
			if call.stopped[call.lane(msg.Key)] {
				call.withhold(ref.Plus(i), backlog.Verdict{Outcome: backlog.Return})
			} else {
				msgs = append(msgs, msg)
			}
		}
	}, call.withhold)
	var err error
	if len(msgs) > 0 {
		call.begin()
		ctx := d.beginCall()
		defer ctx.end()
		err = d.handler(ctx.Context, msgs)
	}
	returned = true
	call.judge(err)
}

// A batchCall works out the verdicts of one call of a batch handler.
type batchCall struct {
	*Subscription
	claim    *backlog.Claim
	started  time.Time
	withheld map[int]backlog.Verdict // by position: the messages that the handler is not given
	stopped  map[string]bool         // keys that one of those has failed
}

// lane returns what orders a message among the others, or "" if nothing does.
func (b *batchCall) lane(key string) string {
	if b.cfg.queue.Strict {
		return "all"
	}
	return key
}

func (b *batchCall) withhold(ref backlog.Ref, v backlog.Verdict) {
	if b.withheld == nil {
		b.withheld, b.stopped = make(map[int]backlog.Verdict), make(map[string]bool)
	}
	b.withheld[int(ref.Position)] = v
	if lane := b.lane(b.claim.Spans()[ref.Span].Payload().Key(int(ref.Index))); lane != "" && b.cfg.queue.FailKey {
		b.stopped[lane] = true
	}
}

func (b *batchCall) begin() {
	b.started = b.clock()
	if b.cfg.observers == nil {
		return
	}
	for i, at := range positions(b.claim) {
		if _, withheld := b.withheld[i]; !withheld {
			b.emitStart(at)
		}
	}
}

func (b *batchCall) judge(err error) {
	if err == nil && b.withheld == nil && b.unwatched() {
		return
	}
	all := positions(b.claim)
	errOf := memberErrors(err, len(all)-len(b.withheld))
	b.claim.Judge(b.verdicts(all, errOf, defaultSettings.backoff)...) // stand if the user's backoff calls Goexit
	verdicts := b.verdicts(all, errOf, b.cfg.backoff)
	b.claim.Judge(verdicts...)
	for i, at := range all {
		if _, withheld := b.withheld[i]; !withheld {
			b.conclude(at, &verdicts[i], b.started)
		}
	}
}

// memberErrors returns the error of each of n members, by its index.
func memberErrors(err error, n int) func(member int) error {
	var failed BatchError
	partial := false
	if _, panicked := err.(*PanicError); !panicked { //nolint:errorlint // a panic fails all, whatever its value
		_ = guard(func() error { failed, partial = errors.AsType[BatchError](err); return nil })
	}
	for member := range failed {
		if member < 0 || member >= n {
			err, partial = fmt.Errorf("a BatchError names member %d of a batch of %d: %w", member, n, err), false
			break
		}
	}
	if partial {
		return func(member int) error { return failed[member] }
	}
	return func(int) error { return err }
}

func (b *batchCall) verdicts(all []position, errOf func(int) error, backoff Backoff) []backlog.Verdict {
	// One delay per attempt: jitter would break up messages that have failed together.
	delays := make(map[int]time.Duration)
	sharedBackoff := func(attempt int) time.Duration {
		if _, known := delays[attempt]; !known {
			delays[attempt] = backoff(attempt)
		}
		return delays[attempt]
	}
	verdicts := make([]backlog.Verdict, len(all))
	failed, comesAgain := make(map[string]bool), make(map[string]bool)
	member := 0
	for i, at := range all {
		v, withheld := b.withheld[i]
		if !withheld {
			if err := errOf(member); err != nil {
				v = b.verdict(at.attempt, err, sharedBackoff)
			}
			member++
		}
		if lane := b.lane(at.meta().Key); lane != "" {
			// Nothing is settled for good ahead of an earlier message of its key.
			if v.Outcome == backlog.Ack && failed[lane] || v.Outcome == backlog.Bury && comesAgain[lane] {
				v = backlog.Verdict{Outcome: backlog.Return}
			}
			failed[lane] = failed[lane] || v.Outcome != backlog.Ack && !withheld
			comesAgain[lane] = comesAgain[lane] || v.Outcome != backlog.Ack && v.Outcome != backlog.Bury
		}
		verdicts[i] = v
	}
	return verdicts
}
