package bus

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/guard"
	"github.com/mq/mq/internal/message"
)

// A BatchHandler takes several messages at once, as values of M, which is mq.Message[T].
type BatchHandler[T, M any] interface {
	// Append converts messages and appends them to a batch, which has the capacity.
	Append(batch []M, msgs []message.Message[T]) []M
	Call(ctx context.Context, batch []M) error
	// Failures returns the errors of single members, if the result of a call names such.
	Failures(err error) (map[int]error, bool)
}

// SubscribeBatch starts a subscription whose handler takes batches.
func SubscribeBatch[T, M any](b *Bus, pattern string, handler BatchHandler[T, M], opts []SubscribeOption) (*Subscription, error) {
	s, err := b.newSubscription(batchRole, reflect.TypeFor[T](), opts)
	if err != nil {
		return nil, err
	}
	s.Consumer.Handler, s.Consumer.Batching = &batchHandler[T, M]{s, handler}, &s.Settings.Batching
	return b.start(s, pattern)
}

// A batchHandler delivers claims to a handler, one call each.
type batchHandler[T, M any] struct {
	*Subscription
	handler BatchHandler[T, M]
}

// Handle implements backlog.Handler.
func (h *batchHandler[T, M]) Handle(c *backlog.Claim) {
	if ended(h.Settings.Context) { // The verdicts come first, since an observer of the end may call Goexit.
		c.Judge(slices.Repeat([]backlog.Verdict{{Outcome: backlog.Return}}, c.Len())...)
		h.cancelled()
		return
	}
	call := batchCall{Subscription: h.Subscription, claim: c}
	returned := false
	defer func() {
		if !returned {
			call.judge(h.panicked(recover()), nil)
		}
	}()
	var err error
	if batch := h.collect(&call); len(batch) > 0 {
		call.begin()
		ctx := h.beginCall()
		defer ctx.end()
		if h.Bus().Telemetry == nil {
			err = h.handler.Call(ctx.Context, batch)
		} else {
			err = call.measure(ctx.Context, func(ctx context.Context) error { return h.handler.Call(ctx, batch) })
		}
	}
	returned = true
	var failures map[int]error
	if err != nil && !guard.IsPanic(err) { // A panic fails all, whatever its value.
		_ = guard.Run(func() error { failures, err = h.failures(err, c.Len()-len(call.withheld)); return nil })
	}
	call.judge(err, failures)
}

func (h *batchHandler[T, M]) collect(call *batchCall) []M {
	batch := make([]M, 0, call.claim.Len())
	readAll(h.Subscription, call.claim, func(ref backlog.Ref, msgs []message.Message[T]) {
		if len(call.failedLanes) == 0 {
			batch = h.handler.Append(batch, msgs)
			return
		}
		for i := range msgs {
			if call.failedLanes[call.claim.LaneOf(ref.Plus(i))] {
				call.withhold(ref.Plus(i), backlog.Verdict{Outcome: backlog.Return})
			} else {
				batch = h.handler.Append(batch, msgs[i:i+1])
			}
		}
	}, call.withhold)
	return batch
}

// failures splits the result for n members into the errors of single ones, or else the error of all.
func (h *batchHandler[T, M]) failures(err error, n int) (each map[int]error, all error) {
	each, partial := h.handler.Failures(err)
	for member := range each {
		if member < 0 || member >= n {
			return nil, fmt.Errorf("a BatchError names member %d of a batch of %d: %w", member, n, err)
		}
	}
	if partial {
		return each, nil
	}
	return nil, err
}

// A batchCall works out the verdicts of one call of a batch handler.
type batchCall struct {
	*Subscription
	claim       *backlog.Claim
	started     time.Time
	withheld    map[int]backlog.Verdict // by position: the messages that the handler is not given
	failedLanes map[string]bool         // those that a withheld message has failed, under WithFailKey
}

func (b *batchCall) withhold(ref backlog.Ref, v backlog.Verdict) {
	if b.withheld == nil {
		b.withheld, b.failedLanes = make(map[int]backlog.Verdict), make(map[string]bool)
	}
	b.withheld[int(ref.Position)] = v
	if lane := b.claim.LaneOf(ref); lane != "" && b.Settings.Queue.FailKey {
		b.failedLanes[lane] = true
	}
}

func (b *batchCall) isGiven(position int) bool {
	_, withheld := b.withheld[position]
	return !withheld
}

// given yields the messages that the handler gets, with their positions in the claim.
func (b *batchCall) given(yield func(position int, at attempt) bool) {
	for ref := range b.claim.Refs {
		if position := int(ref.Position); b.isGiven(position) && !yield(position, attemptAt(b.claim, ref)) {
			return
		}
	}
}

func (b *batchCall) begin() {
	if b.started = b.clock(); b.Settings.Observers != nil {
		for _, at := range b.given {
			b.emitStart(at)
		}
	}
}

// judge settles the batch, by the error of all members or by those of single ones.
func (b *batchCall) judge(all error, each map[int]error) {
	if all == nil && len(each) == 0 && b.withheld == nil && b.acksSilently() {
		return
	}
	var verdicts []backlog.Verdict
	for backoff := range b.backoffs {
		verdicts = b.verdicts(all, each, oncePerAttempt(backoff))
		b.claim.JudgeInOrder(verdicts, b.isGiven)
	}
	for position, at := range b.given {
		b.finishAttempt(at, &verdicts[position], b.started)
	}
}

func (b *batchCall) verdicts(all error, each map[int]error, backoff Backoff) []backlog.Verdict {
	verdicts := make([]backlog.Verdict, b.claim.Len())
	for position, v := range b.withheld {
		verdicts[position] = v
	}
	member := 0
	for position, at := range b.given {
		err := all
		if err == nil {
			err = each[member]
		}
		if member++; err != nil {
			verdicts[position] = b.verdict(at.number, err, backoff)
		}
	}
	return verdicts
}

// oncePerAttempt keeps jitter from breaking up messages that have failed together.
func oncePerAttempt(backoff Backoff) Backoff {
	delays := make(map[int]time.Duration)
	return func(attempt int) time.Duration {
		if _, known := delays[attempt]; !known {
			delays[attempt] = backoff(attempt)
		}
		return delays[attempt]
	}
}
