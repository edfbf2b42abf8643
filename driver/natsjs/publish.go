package natsjs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mq/mq/driver"
)

// A stream drops what arrives while 100,000 messages or 128 MiB wait for it. A link stays well below
// both, by counting each message as messageWeight bytes more than its body.
const (
	maxInFlight   = 32 << 20
	maxBurst      = maxInFlight / 4
	messageWeight = 2 << 10
)

const (
	// maxAtomic is the server's default limit on an atomic batch.
	maxAtomic = 1000
	// batchHeaders is the most bytes that markBatch, or a redrive, adds to a message.
	batchHeaders = 100
)

// Publish stores up to 1,000 messages all or none, and more as one
// such batch after another. After a lost connection it sends again what was not confirmed.
func (d *client) Publish(ctx context.Context, msgs []driver.Message) error {
	out, err := d.prepareToPublish(ctx, msgs)
	if err != nil {
		return err
	}
	return d.retry(ctx, "publishing", func(l *link) error {
		for len(out) > 0 {
			n := min(len(out), maxAtomic)
			if err := l.store(ctx, out[:n]); err != nil {
				return err
			}
			out = out[n:]
		}
		return nil
	})
}

// prepareToPublish encodes messages, and checks them all.
func (d *client) prepareToPublish(ctx context.Context, msgs []driver.Message) ([]nats.Msg, error) {
	out := make([]nats.Msg, len(msgs))
	for i := range msgs {
		m := &msgs[i]
		out[i].Subject, out[i].Header, out[i].Data = d.ns.subjectOf(m), headerOf(m), m.Body
	}
	if slices.ContainsFunc(msgs, needsQueue) {
		if err := d.do(ctx, "publishing", func(ctx context.Context, l *link) error { return l.checkRoutes(ctx, msgs) }); err != nil {
			return nil, err
		}
	}
	return out, d.retry(ctx, "publishing", func(l *link) (err error) {
		for i := 0; i < len(out) && err == nil; i++ {
			err = l.checkSize(&out[i], batchHeaders)
		}
		return err
	})
}

// checkSize leaves room for so many more bytes of header.
func (l *link) checkSize(msg *nats.Msg, room int) error {
	header := headerSize(msg.Header) + room
	if header > maxHeader {
		return fmt.Errorf("%w: its id, key and headers take %d bytes, and NATS stores up to %d", driver.ErrTooLarge, header, maxHeader)
	}
	if size := header + len(msg.Data); size > l.maxPayload {
		return fmt.Errorf("%w: it has %d bytes with its headers, and the server's max_payload is %d", driver.ErrTooLarge, size, l.maxPayload)
	}
	return nil
}

// store sends messages until the server has confirmed or refused them.
func (l *link) store(ctx context.Context, msgs []nats.Msg) error {
	for attempt := 0; ; attempt++ {
		atomic := !l.piecemeal && len(msgs) > 1
		if atomic {
			if err := l.checkAtomic(ctx); err != nil {
				return err
			}
			markBatch(msgs)
		}
		// A refusal of any message of a batch fails its last one too. A second try learns the reason.
		accepted, err := l.confirmInBursts(ctx, msgs, atomic && attempt == 0)
		switch {
		case err == nil:
			return nil
		case hasCode(err, codeOverStreamLimit, codeBatchTooLong):
			return fmt.Errorf("%w: %w", driver.ErrTooLarge, err)
		case hasCode(err, codeAtomicOff):
			l.atomic.Store(false)
		case errors.Is(err, nats.ErrNoResponders) && (atomic || accepted == 0): // the stream has no leader, or is gone
			brief, cancel := context.WithTimeout(ctx, time.Second) // without a leader there is no answer
			err := l.checkMessages(brief)
			cancel()
			if l.lost() || err != nil && !isTransient(err) && ctx.Err() == nil {
				return cmp.Or(err, errLinkLost)
			}
		case !errors.Is(err, errNoAnswer) && !hasCode(err, codeTooManyBatches, codeBatchAbandoned, codeSameIDUnderWay):
			return err
		}
		if !backOff(ctx, attempt) {
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}

// checkAtomic refuses a batch that the stream would store message by message. It looks at the stream
// first, so that a change to its settings takes effect without a restart.
func (l *link) checkAtomic(ctx context.Context) error {
	if l.atomic.Load() {
		return nil
	}
	ctx, cancel := within(ctx, l.life)
	defer cancel()
	if err := l.checkMessages(ctx); err != nil || l.atomic.Load() {
		return err
	}
	return fmt.Errorf("%w: to store a batch all or none, the stream %s needs allow_atomic and nats-server 2.12 or later "+
		"(this is %s); set that, or accept partial batches with natsjs.WithPartialBatches",
		errors.ErrUnsupported, l.ns.messageStream(), l.conn.ConnectedServerVersion())
}

// markBatch has the server set messages aside, and store them together when the last arrives.
func markBatch(msgs []nats.Msg) {
	id := []string{rand.Text()}
	for i := range msgs {
		msgs[i].Header["Nats-Batch-Id"] = id
		msgs[i].Header["Nats-Batch-Sequence"] = []string{strconv.Itoa(i + 1)}
	}
	msgs[len(msgs)-1].Header.Set("Nats-Batch-Commit", "1")
}

// confirmInBursts is confirm within the link's share of the stream's queue. If terse, it has only the
// last message of each burst answered.
func (l *link) confirmInBursts(ctx context.Context, msgs []nats.Msg, terse bool) (accepted int, err error) {
	for err == nil && accepted < len(msgs) {
		rest, n, weight := msgs[accepted:], 0, int64(0)
		for ; n < len(rest) && weight < maxBurst; n++ {
			weight += int64(len(rest[n].Data) + messageWeight)
		}
		weight = min(weight, maxInFlight)
		if err = l.inFlight.Acquire(ctx, weight); err == nil {
			unanswered := 0
			if terse {
				unanswered = n - 1
			}
			n, err = l.confirmAfter(ctx, rest[:unanswered], rest[unanswered:n])
			accepted += n
			l.inFlight.Release(weight)
		}
	}
	return accepted, err
}

// confirmAfter is confirm, after messages that get no answer and count as accepted.
func (l *link) confirmAfter(ctx context.Context, unanswered, msgs []nats.Msg) (accepted int, err error) {
	for i := range unanswered {
		unanswered[i].Reply = ""
		if err := l.send(&unanswered[i]); err != nil {
			return i, err
		}
	}
	accepted, err = l.confirm(ctx, msgs)
	return len(unanswered) + accepted, err
}
