package rabbitmq

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

// Properties must fit one frame, or the connection is closed. A message leaves part of it unused:
const (
	brokerRoom = 256                // for the headers that the broker adds
	letterRoom = brokerRoom + 6<<10 // and for those of a dead letter
)

// trustedBody is the largest body that is sent without asking first.
const trustedBody = 64 << 10

// sizes is what a connection has learnt of the broker's max_message_size. The broker tells it only
// by closing the channel of a larger message, with all else that is on its way.
type sizes struct {
	limit   atomic.Int64 // 0 until known
	fits    atomic.Int64
	probing chan struct{} // held by the one caller that probes
}

var tooLargeReason = regexp.MustCompile(`message size \d+ is larger than (?:configured )?max size (\d+)`)

func (s *sizes) inDoubt(body int64) bool {
	return body > trustedBody && body > s.fits.Load() && s.limit.Load() == 0
}

// learn reports whether e has stated the limit.
func (s *sizes) learn(e *amqp.Error) bool {
	match := tooLargeReason.FindStringSubmatch(e.Reason)
	if match == nil {
		return false
	}
	limit, _ := strconv.ParseInt(match[1], 10, 64) // digits, and the nearest if too many
	s.limit.Store(limit)
	return true
}

func (c *client) checkSizes(ctx context.Context, conn *connection, envelopes []envelope, spare int) error {
	var body int64
	for i := range envelopes {
		body = max(body, int64(len(envelopes[i].Body)))
		if size, limit := envelopes[i].propertyBytes(), conn.Config.FrameSize-spare; size > limit {
			return fmt.Errorf("%w: its id, key and headers take %d bytes, and frame_max leaves %d", driver.ErrTooLarge, size, limit)
		}
	}
	if conn.sizes.inDoubt(body) {
		if err := c.probeSize(ctx, conn, body); err != nil {
			return err
		}
	}
	if limit := conn.sizes.limit.Load(); limit > 0 && body > limit {
		return fmt.Errorf("%w: its body has %d bytes, and max_message_size is %d", driver.ErrTooLarge, body, limit)
	}
	return nil
}

// probeSize sends zeros to no queue, on a channel that nobody shares. It sends half as much again as
// is asked, so that growing messages need few probes.
func (c *client) probeSize(ctx context.Context, conn *connection, body int64) error {
	select {
	case conn.sizes.probing <- struct{}{}:
		defer func() { <-conn.sizes.probing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !conn.sizes.inDoubt(body) {
		return nil
	}
	return c.request(ctx, conn, func(ch *amqp.Channel) error {
		closes := ch.NotifyClose(make(chan *amqp.Error, 1))
		d := declarer{ch: ch, err: ch.Confirm(false)}
		if d.exchange(c.namespace.direct(), amqp.ExchangeDirect, ""); d.err != nil {
			return d.err
		}
		zeros := make([]byte, body+body/2)
		confirm, err := ch.PublishWithDeferredConfirm(c.namespace.direct(), c.namespace.join("nowhere"), false, false, amqp.Publishing{Body: zeros})
		if err == nil && confirm.Wait() {
			conn.sizes.fits.Store(int64(len(zeros)))
			return nil
		}
		ch.Close()
		if err := conn.explainClose(<-closes); conn.sizes.inDoubt(body) {
			return err
		}
		return nil
	})
}
