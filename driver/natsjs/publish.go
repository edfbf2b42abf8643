package natsjs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mq/mq/driver"
)

// A stream drops what arrives while 100,000 messages or 128 MiB wait for it. A link stays well below
// both, by counting each message as messageWeight bytes more than its body.
const (
	maxInFlight   = 32 << 20
	maxBurst      = maxInFlight / 4
	messageWeight = 2 << 10
)

// maxAtomic is the server's default limit on an atomic batch.
const maxAtomic = 1000

// Publish implements [driver.Driver]. After a lost connection it sends again what was not confirmed.
func (d *Driver) Publish(ctx context.Context, msgs []driver.Message) error {
	out := make([]nats.Msg, len(msgs))
	for i := range msgs {
		m := &msgs[i]
		out[i].Subject, out[i].Header, out[i].Data = d.ns.subjectOf(m), headerOf(m), m.Body
	}
	atomic := d.atomic && len(msgs) > 1
	if atomic && len(msgs) > maxAtomic {
		return fmt.Errorf("natsjs: %w: an atomic batch has up to %d messages, and this one has %d", driver.ErrTooLarge, maxAtomic, len(msgs))
	}
	if slices.ContainsFunc(msgs, needsQueue) {
		if err := d.do(ctx, "publishing", func(ctx context.Context, l *link) error { return l.checkRoutes(ctx, msgs) }); err != nil {
			return err
		}
	}
	return d.persist(ctx, "publishing", func(l *link) error {
		if atomic {
			markBatch(out)
		}
		for i := range out {
			if err := l.checkSize(&out[i]); err != nil {
				return err
			}
		}
		for len(out) > 0 {
			n, weight := nextBurst(out, atomic)
			if err := l.store(ctx, out[:n], weight); err != nil {
				return err
			}
			out = out[n:]
		}
		return nil
	})
}

func markBatch(msgs []nats.Msg) {
	id := rand.Text()
	for i := range msgs {
		msgs[i].Header.Set("Nats-Batch-Id", id)
		msgs[i].Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
	}
	msgs[len(msgs)-1].Header.Set("Nats-Batch-Commit", "1")
}

// nextBurst returns how many messages to send before waiting for the server, and their weight.
func nextBurst(msgs []nats.Msg, whole bool) (n int, weight int64) {
	for ; n < len(msgs) && (whole || weight < maxBurst); n++ {
		weight += int64(len(msgs[n].Data) + messageWeight)
	}
	return n, min(weight, maxInFlight)
}

func (l *link) checkSize(msg *nats.Msg) error {
	header := headerSize(msg.Header)
	if header > maxHeader {
		return fmt.Errorf("%w: its id, key and headers take %d bytes, and NATS stores up to %d", driver.ErrTooLarge, header, maxHeader)
	}
	if size := header + len(msg.Data); size > l.maxPayload {
		return fmt.Errorf("%w: it has %d bytes with its headers, and the server's max_payload is %d", driver.ErrTooLarge, size, l.maxPayload)
	}
	return nil
}

const codeOverStreamLimit jetstream.ErrorCode = 10054

func (l *link) store(ctx context.Context, msgs []nats.Msg, weight int64) error {
	if err := l.inFlight.Acquire(ctx, weight); err != nil {
		return err
	}
	defer l.inFlight.Release(weight)
	for attempt := 0; ; attempt++ {
		accepted, err := l.confirm(ctx, msgs)
		switch {
		case hasCode(err, codeOverStreamLimit):
			return fmt.Errorf("%w: the stream's max_msg_size: %w", driver.ErrTooLarge, err)
		case errors.Is(err, nats.ErrNoResponders) && accepted == 0: // the stream has no leader, or is gone
			brief, cancel := context.WithTimeout(ctx, time.Second) // without a leader there is no answer
			_, err = l.ensureMessages(brief)
			if cancel(); err != nil && !passing(err) {
				return err
			}
		case !errors.Is(err, errNoAnswer):
			return err
		}
		if !backOff(ctx, attempt) {
			return fmt.Errorf("%w while stream %s does not answer", ctx.Err(), l.ns.messageStream())
		}
	}
}

func hasCode(err error, code jetstream.ErrorCode) bool {
	if err == nil {
		return false
	}
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && api.ErrorCode == code
}
