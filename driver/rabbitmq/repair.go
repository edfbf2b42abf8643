package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

// An exchange is deleted with its bindings. The broker tells no consumer, and confirms the messages
// that then go nowhere. Two exchanges make up for that:
//
//   - The backup has a copy of every pattern's binding. Once the topic exchange has been deleted, it
//     is bound to the new one, and feeds all queues, even those of groups that have no member.
//   - The sentinel is an auto-delete exchange whose only binding leads to the topic exchange. It is
//     deleted with that, and stays missing if another program declares the topic exchange again.

const (
	// checkEvery is how often a connection looks for each exchange that its consumers need.
	checkEvery = time.Second
	// noticeWithin is how long it takes the consumers of all processes to notice a deletion and bind again.
	noticeWithin = 3 * checkEvery

	// AMQP cannot ask whether a binding exists, so consumers repeat theirs. Each is a write to the
	// cluster's metadata store, so one that has many repeats them less often.
	rebindEvery      = 15 * time.Second
	rebindPerBinding = 100 * time.Millisecond
)

// restoreExchanges declares the exchanges that publishers use, and connects the backup if the topic
// exchange has been deleted. A new namespace has no backup yet, which is declared after the sentinel.
func (d *declarer) restoreExchanges(conn *connection, n namespace) (wasDeleted bool) {
	hasBackup := d.finds(conn, n.backup())
	d.exchange(n.topics(), amqp.ExchangeTopic, "")
	d.exchange(n.direct(), amqp.ExchangeDirect, "")
	if wasDeleted = hasBackup && !d.finds(conn, n.sentinel()); wasDeleted {
		d.bindExchange(n.backup(), "#", n.topics(), nil)
	}
	if isNoExchange(d.err) { // the broker ignores a declaration while the deletion is still going on
		d.err = fmt.Errorf("%w: %w", errInterrupted, d.err)
	}
	return wasDeleted
}

// declareSentinel must follow restoreExchanges, since it wipes out the trace of a deletion.
func (d *declarer) declareSentinel(n namespace) {
	if d.err == nil {
		d.err = d.ch.ExchangeDeclare(n.sentinel(), amqp.ExchangeFanout, true, true, true, false, nil)
	}
	d.bindExchange(n.topics(), "", n.sentinel(), nil)
}

// finds reports whether an exchange exists. It asks on another channel, since a no closes that.
func (d *declarer) finds(conn *connection, exchange string) bool {
	if d.err != nil {
		return false
	}
	err := conn.withChannel(func(ch *amqp.Channel) error { return findExchange(ch, exchange) })
	if !refusedWith(err, amqp.NotFound) {
		d.err = err
	}
	return err == nil
}

func findExchange(ch *amqp.Channel, name string) error {
	return ch.ExchangeDeclarePassive(name, "", false, false, false, false, nil)
}

// noteDeletion holds publishes back for as long as consumers need to bind again. The backup may have
// been deleted too, and private queues are made anew.
func (c *client) noteDeletion() { c.resumeAt.Store(new(time.Now().Add(noticeWithin))) }

// awaitRepairs waits out what noteDeletion has begun.
func (c *client) awaitRepairs(ctx context.Context) error {
	if at := c.resumeAt.Load(); at != nil && time.Now().Before(*at) {
		return c.sleep(ctx, time.Until(*at))
	}
	return nil
}

// An exchangeChecker looks for exchanges on behalf of all the consumers of a connection, which thus
// share one channel and each answer.
type exchangeChecker struct {
	turn  chan struct{} // guards the rest
	ch    *amqp.Channel
	found map[string]bool
	since time.Time // when found was empty
}

func newExchangeChecker() *exchangeChecker {
	return &exchangeChecker{turn: make(chan struct{}, 1), found: make(map[string]bool)}
}

// check returns the broker's error for the first exchange that is missing.
func (x *exchangeChecker) check(conn *connection, exchanges ...string) (err error) {
	x.turn <- struct{}{}
	defer func() { <-x.turn }()
	if time.Since(x.since) >= checkEvery {
		clear(x.found)
		x.since = time.Now()
	}
	for _, name := range exchanges {
		if x.found[name] {
			continue
		}
		if x.ch == nil || x.ch.IsClosed() {
			if x.ch, err = conn.Channel(); err != nil {
				return err
			}
		}
		if err := findExchange(x.ch, name); err != nil {
			return err
		}
		x.found[name] = true
	}
	return nil
}

// repair keeps messages coming to the consumer's queue. It ends the session if some may not have, so
// that the bus logs that and opens the queue again.
func (c *consumer) repair() {
	// The broker may take long to answer, and Renew must still report a lost session at once.
	select {
	case c.repairing <- struct{}{}:
	default:
		return
	}
	c.client.spawn(func() {
		defer func() { <-c.repairing }()
		// A connection that has no channel to spare is checked later.
		if err := c.checkRoutes(); err != nil && !errors.Is(err, amqp.ErrChannelMax) {
			c.lose(c.explainMissing(err))
		}
	})
}

func (c *consumer) checkRoutes() error {
	g := c.group
	if err := c.conn.exchanges.check(c.conn, g.sentinel()); refusedWith(err, amqp.NotFound) {
		return cmp.Or(c.rebind(), fmt.Errorf("%w: the exchange %q was deleted", errMayHaveMissed, g.topics()))
	} else if err != nil {
		return err
	}
	if c.queue.Partitions > 1 {
		if err := c.conn.exchanges.check(c.conn, g.shards(), g.unsharded()); err != nil {
			return err
		}
	}
	if time.Now().Before(c.rebindAt) {
		return nil
	}
	return c.rebind()
}

// rebind creates nothing that belongs to the group, which would undo a Delete.
func (c *consumer) rebind() error {
	return c.conn.withChannel(func(ch *amqp.Channel) error {
		d := &declarer{ch: ch}
		if !c.queue.Private { // the group may have been deleted, and made again with other patterns
			d.err = findExchange(ch, c.group.settings())
			c.group.declareSettings(d, &c.queue)
		}
		d.restoreExchanges(c.conn, c.group.namespace)
		c.group.bind(d, &c.queue)
		c.rebindAt = nextRebind(d)
		return d.err
	})
}

func nextRebind(d *declarer) time.Time {
	return time.Now().Add(rebindEvery + time.Duration(d.bindings)*rebindPerBinding)
}

var errMayHaveMissed = errors.New("messages may have been missed")

// explainMissing tells a deleted group, whose queues go before its exchanges, from a damaged one.
func (c *consumer) explainMissing(err error) error {
	if !refusedWith(err, amqp.NotFound) {
		return err
	}
	if err := c.conn.withChannel(func(ch *amqp.Channel) error {
		d := declarer{ch: ch, err: findQueue(ch, c.partitions[0].name)}
		d.exchange(c.group.backup(), amqp.ExchangeTopic, "") // or the next Open could take the namespace for a new one
		return d.err
	}); err != nil {
		return orNoQueue(err)
	}
	if !isNoExchange(err) {
		return driver.ErrNoQueue
	}
	return fmt.Errorf("%w: %w", errMayHaveMissed, err)
}
