package natsjs

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A takeover recovers what a partition's last owner left unacknowledged, whether it left or died.
//
// The server redelivers such messages in no dependable order, and mixed with new ones. So the new
// owner sets the consumer to deliver nothing new and to time out at once, collects as many messages
// as are unacknowledged, sorts them, and sets the consumer back. Resetting the consumer would be
// simpler, but would repeat acknowledged messages that the stream still keeps for another queue.
type takeover struct {
	link   *link
	queue  string
	number int

	found map[uint64]*nats.Msg // by stream sequence
	last  position
}

const (
	redeliverAfter = 100 * time.Millisecond
	redeliverWait  = time.Second // for one pull
)

func (c *consumer) takeOver(p *partition, number int) error {
	t := takeover{link: c.link, queue: c.queue.Name, number: number, found: make(map[uint64]*nats.Msg)}
	if err := t.run(c.live); err != nil {
		return err
	}
	defer signal(c.changed)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, sequence := range slices.Sorted(maps.Keys(t.found)) {
		c.admit(p, t.found[sequence], sequence, c.nextReceipt())
		t.last.stream = sequence
	}
	p.state, p.last = reading, t.last
	return nil
}

func (t *takeover) run(ctx context.Context) error {
	info, err := t.link.partitionInfo(ctx, t.queue, t.number)
	if err != nil {
		return err
	}
	t.last.delivery = info.Delivered.Consumer
	config := info.Config
	if info.NumAckPending > 0 {
		if err := t.tune(ctx, &config, redeliverAfter, 1); err != nil {
			return err
		}
		if err := t.collect(ctx); err != nil {
			return err
		}
	}
	return t.tune(ctx, &config, neverRedeliver, -1) // also after a takeover that was cut short
}

func (t *takeover) tune(ctx context.Context, config *jetstream.ConsumerConfig, ackWait time.Duration, maxAckPending int) error {
	if config.AckWait == ackWait && config.MaxAckPending == maxAckPending {
		return nil
	}
	config.AckWait, config.MaxAckPending = ackWait, maxAckPending
	_, err := t.link.js.UpdateConsumer(ctx, t.link.ns.messageStream(), *config)
	if hasCode(err, codeOverRequestBatch) { // the server's limit was higher when it gave the consumer this one
		config.MaxRequestBatch = 0
		_, err = t.link.js.UpdateConsumer(ctx, t.link.ns.messageStream(), *config)
	}
	return err
}

func (t *takeover) collect(ctx context.Context) error {
	p := t.link.newPuller(consumerName(tokenOf(t.queue), t.number))
	sub, err := t.link.conn.SubscribeSync(p.inbox + "*")
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // it fails only if the link is lost

	for wanted, progress := -1, false; wanted != len(t.found); {
		if !progress {
			// The last owner's final acknowledgements may have arrived since, for any of the messages.
			info, err := t.link.partitionInfo(ctx, t.queue, t.number)
			if err != nil {
				return err
			}
			if info.NumAckPending != wanted {
				clear(t.found)
				wanted, t.last.delivery = info.NumAckPending, info.Delivered.Consumer
			}
		}
		if before := len(t.found); before < wanted {
			if err := t.pull(ctx, &p, sub, wanted-before); err != nil {
				return err
			}
			progress = len(t.found) > before
		}
	}
	return nil
}

// pull asks for up to n messages, and waits for the end of the request.
func (t *takeover) pull(ctx context.Context, p *puller, sub *nats.Subscription, n int) error {
	bytes := minLongPollBytes
	if p.behind {
		bulkFetch, done, err := t.link.awaitBulkFetch(ctx)
		if err != nil {
			return err
		}
		defer done()
		bytes = bulkFetch
	}
	if err := p.request(n, bytes, redeliverWait, false); err != nil {
		return err
	}
	ctx, cancel := context.WithDeadline(ctx, p.overdue)
	defer cancel()
	for p.reply != "" {
		reply, err := sub.NextMsgWithContext(ctx)
		if err != nil {
			return err
		}
		isMessage, err := p.count(reply)
		if err != nil {
			return err
		}
		if isMessage {
			at, err := positionOf(reply.Reply)
			if err != nil {
				return err
			}
			t.found[at.stream], t.last.delivery = reply, at.delivery
		}
	}
	return nil
}
