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
	ch       *amqp.Channel
	err      error
	bindings int // how many it was asked for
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

// quorumQueue declares a queue that drops nothing, however often it is delivered. The broker refuses
// other arguments than an existing queue has, so these cannot change.
func (d *declarer) quorumQueue(name string, singleConsumer bool) {
	if d.err == nil {
		_, d.err = d.ch.QueueDeclare(name, true, false, false, false, amqp.Table{
			"x-queue-type": "quorum", "x-single-active-consumer": singleConsumer,
			"x-delivery-limit": -1, "x-consumer-timeout": consumerTimeout.Milliseconds(),
		})
	}
}

// exclusiveQueue declares a queue that ends with the connection.
func (d *declarer) exclusiveQueue(name string, autoDelete, raiseTimeout bool) {
	args := amqp.Table{"x-queue-type": "classic"}
	if raiseTimeout {
		args["x-consumer-timeout"] = consumerTimeout.Milliseconds()
	}
	if d.err == nil {
		_, d.err = d.ch.QueueDeclare(name, false, autoDelete, true, false, args)
	}
}

func (d *declarer) bindQueue(queue, key, source string, args amqp.Table) {
	if d.bindings++; d.err == nil {
		d.err = d.ch.QueueBind(queue, key, source, false, args)
	}
}

func (d *declarer) bindExchange(exchange, key, source string, args amqp.Table) {
	if d.bindings++; d.err == nil {
		d.err = d.ch.ExchangeBind(exchange, key, source, false, args)
	}
}

// declare makes what q needs. Every step can be repeated, so the next call completes an interrupted one.
func (c *client) declare(conn *connection, d *declarer, g group, q *driver.Queue) {
	wasDeleted := d.restoreExchanges(conn, g.namespace)
	if !wasDeleted {
		d.declareSentinel(g.namespace)
	}
	if q.Private {
		d.exclusiveQueue(g.private(), false, conn.timesOutClassicQueues())
	} else {
		g.declareSettings(d, q)
		g.declarePartitions(d, q)
	}
	g.bind(d, q)
	if wasDeleted && d.err == nil {
		d.err = c.sleep(context.Background(), noticeWithin) // so that all consumers miss the sentinel
		d.restoreExchanges(conn, g.namespace)
		d.declareSentinel(g.namespace)
	}
}

// declareSettings fails with ErrConflict if the group exists with others.
func (g group) declareSettings(d *declarer, q *driver.Queue) {
	if d.err != nil {
		return
	}
	// AMQP cannot list bindings. But the broker refuses to declare an exchange again with another
	// alternate exchange, so that name, which is never used, holds a digest of the settings.
	stated := fmt.Appendf(nil, "%d,%t", q.Partitions, q.Unordered)
	for _, pattern := range q.Patterns {
		stated = fmt.Appendf(stated, ",%d:%s", len(pattern), pattern)
	}
	d.exchange(g.settings(), amqp.ExchangeFanout, g.join("digest", digest(string(stated))))
	if isInequivalent(d.err) {
		d.err = fmt.Errorf("%w: its patterns, partitions or order differ; delete the group to change them", driver.ErrConflict)
	}
}

func (g group) declarePartitions(d *declarer, q *driver.Queue) {
	if d.err != nil {
		return
	}
	for i := range q.Partitions {
		d.quorumQueue(g.partition(i), !q.Unordered)
	}
	if isInequivalent(d.err) {
		d.err = fmt.Errorf("%w: %w", driver.ErrConflict, d.err)
	}
	if q.Partitions > 1 {
		d.quorumQueue(g.members(), false)
		d.exchange(g.unsharded(), amqp.ExchangeFanout, "")
		d.exchange(g.shards(), amqp.ExchangeHeaders, g.unsharded())
	}
}

// bind makes all the bindings of q. Those that let messages in come last.
func (g group) bind(d *declarer, q *driver.Queue) {
	entrance, bind := g.private(), d.bindQueue
	if !q.Private {
		entrance = g.partition(0)
		for i := range q.Partitions {
			d.bindQueue(g.partition(i), g.partition(i), g.direct(), nil)
		}
	}
	if q.Partitions > 1 {
		g.bindShards(d, q.Partitions)
		entrance, bind = g.shards(), d.bindExchange
	}
	bind(entrance, g.label, g.direct(), nil)
	d.exchange(g.backup(), amqp.ExchangeTopic, "")
	for _, pattern := range q.Patterns {
		bind(entrance, bindingKey(pattern), g.backup(), nil)
		bind(entrance, bindingKey(pattern), g.topics(), nil)
	}
}

// bindShards routes by the shard header. Partition 0 takes what no other does, and so also the
// messages of publishers that send none.
func (g group) bindShards(d *declarer, partitions int) {
	d.bindQueue(g.partition(0), "", g.unsharded(), nil)
	for shard, name := range shardNames {
		if i := shard % partitions; i > 0 {
			d.bindQueue(g.partition(i), "", g.shards(), amqp.Table{headerShard: name})
		}
	}
}

func (c *client) Delete(ctx context.Context, queue string) error {
	g := c.namespace.group(queue)
	err := c.manage(ctx, func(ch *amqp.Channel) error { return findExchange(ch, g.settings()) })
	if refusedWith(err, amqp.NotFound) { // an operator may have deleted only that
		err = c.manage(ctx, func(ch *amqp.Channel) error { return findQueue(ch, g.partition(0)) })
	}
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

func (g group) deletePrivate(ch *amqp.Channel) error {
	_, err := ch.QueueDelete(g.private(), false, false, false)
	return err
}

func findQueue(ch *amqp.Channel, name string) error {
	_, err := ch.QueueDeclarePassive(name, false, false, false, false, nil)
	return err
}
