package main

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/vmihailenco/msgpack/v5"
)

// bareClient is what one would write by hand for speed: one subject, pipelined confirms, a deep
// prefetch, acknowledgements that are not waited for, and a worker for each share of the keys.
type bareClient struct {
	js      jetstream.JetStream
	partial bool
	reader  jetstream.ConsumeContext
	shards  []chan job
	workers sync.WaitGroup
	failure firstError
}

type job struct {
	order order
	msg   jetstream.Msg
}

// firstError keeps the first error of goroutines that have nobody to return it to.
type firstError struct {
	once sync.Once
	err  error
}

func (f *firstError) note(err error) {
	if err != nil {
		f.once.Do(func() { f.err = err })
	}
}

// declare creates a peer's stream and consumer.
func declare(url string, consumer jetstream.ConsumerConfig) (jetstream.JetStream, error) {
	conn, err := nats.Connect(url)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(1<<16))
	if err != nil {
		return nil, err
	}
	stream, err := js.CreateStream(context.Background(), jetstream.StreamConfig{
		Name: streamName, Subjects: []string{topic}, Retention: jetstream.InterestPolicy, AllowAtomicPublish: true,
	})
	if err != nil {
		return nil, err
	}
	consumer.Durable = group
	if consumer.DeliverSubject == "" {
		_, err = stream.CreateConsumer(context.Background(), consumer)
	} else {
		_, err = stream.CreatePushConsumer(context.Background(), consumer)
	}
	return js, err
}

func openBare(url string, partial bool) (client, error) {
	js, err := declare(url, jetstream.ConsumerConfig{MaxAckPending: -1})
	return &bareClient{js: js, partial: partial}, err
}

func (c *bareClient) Publish(_ context.Context, orders []order) (err error) {
	msgs := make([]nats.Msg, len(orders))
	for i := range orders {
		o, msg := &orders[i], &msgs[i]
		msg.Subject, msg.Header = topic, nats.Header{"Id": {strconv.FormatInt(o.ID, 10)}, "Key": {o.MessageKey()}, "Type": {"order"}}
		if msg.Data, err = msgpack.Marshal(o); err != nil {
			return err
		}
	}
	if len(msgs) == 1 || c.partial {
		return c.publishEach(msgs)
	}
	return c.publishAtomically(msgs)
}

// publishAtomically has only the commit confirmed.
func (c *bareClient) publishAtomically(msgs []nats.Msg) error {
	id, last := rand.Text(), len(msgs)-1
	for i := range msgs {
		msgs[i].Header.Set("Nats-Batch-Id", id)
		msgs[i].Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
	}
	for i := range last {
		if err := c.js.Conn().PublishMsg(&msgs[i]); err != nil {
			return err
		}
	}
	msgs[last].Header.Set("Nats-Batch-Commit", "1")
	return c.publishEach(msgs[last:])
}

func (c *bareClient) publishEach(msgs []nats.Msg) (err error) {
	confirms := make([]jetstream.PubAckFuture, len(msgs))
	for i := range msgs {
		if confirms[i], err = c.js.PublishMsgAsync(&msgs[i]); err != nil {
			return err
		}
	}
	for _, confirm := range confirms {
		select {
		case <-confirm.Ok():
		case err := <-confirm.Err():
			return err
		}
	}
	return nil
}

func (c *bareClient) Consumer(_ context.Context, concurrency int, handle func(order)) (func() error, error) {
	work := func(j job) {
		handle(j.order)
		c.failure.note(j.msg.Ack())
	}
	dispatch := work
	if concurrency > 1 {
		for range concurrency {
			shard := make(chan job, 64)
			c.shards = append(c.shards, shard)
			c.workers.Go(func() {
				for j := range shard {
					work(j)
				}
			})
		}
		// The multiplier keeps a shard from getting only the slow orders, or only the quick ones.
		dispatch = func(j job) { c.shards[uint64(j.order.Customer)*0x9E3779B97F4A7C15>>32%uint64(concurrency)] <- j }
	}
	consumer, err := c.js.Consumer(context.Background(), streamName, group)
	return func() (err error) {
		c.reader, err = consumer.Consume(func(msg jetstream.Msg) {
			j := job{msg: msg}
			c.failure.note(msgpack.Unmarshal(msg.Data(), &j.order))
			dispatch(j)
		}, jetstream.PullMaxMessages(4096))
		return err
	}, err
}

func (c *bareClient) Close() error {
	if c.reader != nil {
		c.reader.Drain()
		<-c.reader.Closed()
	}
	for _, shard := range c.shards {
		close(shard)
	}
	c.workers.Wait()
	defer c.js.Conn().Close()
	return errors.Join(c.failure.err, c.js.Conn().Flush())
}
