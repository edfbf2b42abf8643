package rabbitmq

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

// consumerTimeout replaces the broker's 30 minutes, since the bus holds a message unacknowledged
// through its delay and all its retries.
const consumerTimeout = 365 * 24 * time.Hour

// A declarer makes requests until one fails.
type declarer struct {
	ch  *amqp.Channel
	err error
}

func (d *declarer) exchange(name, kind, alternate string) {
	args := amqp.Table{}
	if alternate != "" {
		args["alternate-exchange"] = alternate
	}
	if d.err == nil {
		d.err = d.ch.ExchangeDeclare(name, kind, true, false, false, false, args)
	}
}

func (d *declarer) exchanges(n namespace) {
	d.exchange(n.topics(), amqp.ExchangeTopic, "")
	d.exchange(n.direct(), amqp.ExchangeDirect, "")
}

// quorumQueue declares a queue that drops nothing, however often it is delivered.
func (d *declarer) quorumQueue(name string, singleConsumer bool) {
	if d.err == nil {
		_, d.err = d.ch.QueueDeclare(name, true, false, false, false, amqp.Table{
			"x-queue-type": "quorum", "x-single-active-consumer": singleConsumer,
			"x-delivery-limit": -1, "x-consumer-timeout": consumerTimeout.Milliseconds(),
		})
	}
}

// exclusiveQueue declares a queue that ends with the connection.
func (d *declarer) exclusiveQueue(name string, autoDelete bool) {
	if d.err == nil {
		_, d.err = d.ch.QueueDeclare(name, false, autoDelete, true, false, amqp.Table{
			"x-queue-type": "classic", "x-consumer-timeout": consumerTimeout.Milliseconds(),
		})
	}
}

func (d *declarer) bindQueue(queue, key, source string, args amqp.Table) {
	if d.err == nil {
		d.err = d.ch.QueueBind(queue, key, source, false, args)
	}
}

func (d *declarer) bindExchange(exchange, key, source string, args amqp.Table) {
	if d.err == nil {
		d.err = d.ch.ExchangeBind(exchange, key, source, false, args)
	}
}

// declare makes what q needs. Every step can be repeated, so the next call mends an interrupted one.
func (g group) declare(ch *amqp.Channel, q *driver.Queue) error {
	d := &declarer{ch: ch}
	d.exchanges(g.namespace)
	entrance, bind := g.partition(0), d.bindQueue
	if q.Private {
		entrance = g.private()
		d.exclusiveQueue(entrance, false)
	} else if err := g.declarePartitions(d, q); err != nil {
		return err
	}
	if q.Partitions > 1 {
		g.declareShards(d, q.Partitions)
		entrance, bind = g.shards(), d.bindExchange
	}
	bind(entrance, g.label, g.direct(), nil)
	for _, pattern := range q.Patterns {
		bind(entrance, bindingKey(pattern), g.topics(), nil)
	}
	return d.err
}

func (g group) declarePartitions(d *declarer, q *driver.Queue) error {
	if d.err != nil {
		return d.err
	}
	// AMQP cannot list bindings. But the broker refuses to declare an exchange again with another
	// alternate exchange, so that name, which is never used, holds a digest of the settings.
	stated := fmt.Appendf(nil, "%d,%t", q.Partitions, q.Unordered)
	for _, pattern := range q.Patterns {
		stated = fmt.Appendf(stated, ",%d:%s", len(pattern), pattern)
	}
	d.exchange(g.settings(), amqp.ExchangeFanout, g.join("digest", digest(string(stated))))
	if refusedWith(d.err, amqp.PreconditionFailed) {
		return fmt.Errorf("%w: its patterns, partitions or order differ; delete the group to change them", driver.ErrConflict)
	}
	for i := range q.Partitions {
		d.quorumQueue(g.partition(i), !q.Unordered)
		d.bindQueue(g.partition(i), g.partition(i), g.direct(), nil)
	}
	if refusedWith(d.err, amqp.PreconditionFailed) {
		return fmt.Errorf("%w: %w", driver.ErrConflict, d.err)
	}
	return d.err
}

// declareShards routes by the shard header. Partition 0 takes what no other does, and so also the
// messages of publishers that send none.
func (g group) declareShards(d *declarer, partitions int) {
	d.quorumQueue(g.members(), false)
	d.exchange(g.unsharded(), amqp.ExchangeFanout, "")
	d.bindQueue(g.partition(0), "", g.unsharded(), nil)
	d.exchange(g.shards(), amqp.ExchangeHeaders, g.unsharded())
	for shard, name := range shardNames {
		if i := shard % partitions; i > 0 {
			d.bindQueue(g.partition(i), "", g.shards(), amqp.Table{headerShard: name})
		}
	}
}

func (c *client) Delete(ctx context.Context, queue string) error {
	g := c.namespace.group(queue)
	err := c.manage(ctx, func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(g.settings(), amqp.ExchangeFanout, true, false, false, false, nil)
	})
	if err == nil {
		err = c.manage(ctx, g.delete)
	}
	return failure(orNoQueue(err), "deleting %q", queue)
}

// delete removes all that the group may have: what does not exist is no error to the broker. The
// settings go last, so that no other kind of group can be declared over the remains.
func (g group) delete(ch *amqp.Channel) error {
	queues := []string{g.members()}
	for i := range driver.Shards {
		queues = append(queues, g.partition(i))
	}
	for _, name := range queues {
		if _, err := ch.QueueDelete(name, false, false, false); err != nil {
			return err
		}
	}
	for _, name := range []string{g.shards(), g.unsharded(), g.settings()} {
		if err := ch.ExchangeDelete(name, false, false); err != nil {
			return err
		}
	}
	return nil
}

func orNoQueue(err error) error {
	if refusedWith(err, amqp.NotFound) {
		return driver.ErrNoQueue
	}
	return err
}
