package natsjs

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mq/mq/driver"
)

// A consumer is one session on a queue, which lasts no longer than its link. It has the
// partitions that it reads, and their messages from arrival to acknowledgement.
type consumer struct {
	driver *client
	link   *link
	queue  driver.Queue
	token  string
	kind   string
	loose  looseFilters
	opened position      // how far partition 0 had got at Open
	tick   time.Duration // between renewals
	member *member       // nil unless the queue is ordered

	live     context.Context
	lose     context.CancelCauseFunc
	running  sync.WaitGroup
	start    sync.Once
	changed  chan struct{} // wakes Receive
	renewals int

	// mu guards the rest, and each partition. The client's callbacks take it for every message, so it
	// is never held while an answer of the server is awaited.
	mu          sync.Mutex
	partitions  map[int]*partition // those that it reads
	ready       arrivals
	pending     map[driver.Receipt]pendingAck
	lastReceipt driver.Receipt
}

// A pendingAck is a message that has arrived and is not acknowledged.
type pendingAck struct {
	from *partition
	ack  string
}

// A partition is one JetStream consumer, while we read it. The consumer's mutex guards it.
type partition struct {
	puller
	sub          *nats.Subscription
	unread       int  // of its messages in ready
	bulkFetching bool // or waiting for its turn to
	answered     bool // so the server has taken the subscription
	pausedUntil  time.Time
	progress     // not of an unordered queue
	assignment   // only of an ordered queue
}

const (
	// minPull is the least that one of many partitions asks for, since it may be the only busy one.
	minPull = 128
	// maxUnread is how many bytes may wait for Receive before a consumer stops its bulk fetches.
	maxUnread = 16 << 20
	// askAgainAfter is the pause after a request for messages that no server has taken.
	askAgainAfter = 100 * time.Millisecond
)

func newConsumer(d *client, l *link, q driver.Queue, first *jetstream.ConsumerInfo) *consumer {
	c := &consumer{
		driver: d, link: l, queue: q, token: tokenOf(q.Name), kind: queueSettingsOf(&q).kind, tick: d.lease / 4,
		loose: looseFiltersOf(q.Patterns), opened: position{delivery: first.Delivered.Consumer},
		changed: make(chan struct{}, 1), partitions: make(map[int]*partition), pending: make(map[driver.Receipt]pendingAck),
	}
	c.live, c.lose = context.WithCancelCause(l.life)
	switch c.kind {
	case ordered:
		c.member = newMember(c)
	case unordered: // the process that created the queue may have had a shorter lease
		c.tick = min(c.tick, first.Config.AckWait/4)
	}
	context.AfterFunc(c.live, l.onDenial(c.handleDenial))
	return c
}

// handleDenial ends the session if the server does not permit something that it needs. A denial for too
// many subscriptions names none, but it cannot be for one that has had an answer.
func (c *consumer) handleDenial(d denial) {
	concerned := c.link.ns.usedBy(&c.queue, d.subject)
	if d.subject == "" {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, p := range c.partitions {
			concerned = concerned || !p.answered
		}
	}
	if concerned {
		c.lose(d.err)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (c *consumer) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	c.start.Do(func() { c.check(c.begin()) })
	for c.live.Err() == nil {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if deliveries := c.take(limit); len(deliveries) > 0 {
			return deliveries, nil
		}
		select {
		case <-c.changed:
		case <-ctx.Done():
		case <-c.live.Done():
		}
	}
	return nil, c.fail(ctx, context.Cause(c.live))
}

func (c *consumer) begin() error {
	if c.member != nil {
		return c.member.join()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p, err := c.read(0)
	p.last = c.opened
	return err
}

// check ends the session if there is an error.
func (c *consumer) check(err error) {
	if err != nil {
		c.lose(err)
	}
}

// fail ends the session, unless the caller has merely given up, and works out what to report. The bus
// opens the queue again after any error but ErrNoQueue and ErrRefused, so those have to be right both ways.
func (c *consumer) fail(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.lose(err)
	switch cause := context.Cause(c.live); {
	case isPermanent(cause):
		err = markPermanent(cause)
	case c.deleted(ctx):
		c.driver.declared.Delete(c.queue.Name)
		err = driver.ErrNoQueue
	case c.link.lost():
		err = errLinkLost
	default:
		err = errors.New(c.link.explain(cause).Error())
	}
	return fmt.Errorf("natsjs: reading the queue %q: %w", c.queue.Name, err)
}

// recheckAfter is long enough for a server that is stopping to stop answering.
const recheckAfter = 250 * time.Millisecond

// deleted looks twice, since a server also denies a consumer while it stops or takes over as its
// host. If the whole stream is gone, or is a new one, the queue was lost rather than deleted.
func (c *consumer) deleted(ctx context.Context) bool {
	ctx, cancel := within(ctx, c.link.life)
	defer cancel()
	missing := func() bool {
		_, err := c.link.partitionInfo(ctx, c.queue.Name, c.queue.Partitions-1) // the first to be deleted
		return errors.Is(err, driver.ErrNoQueue) && c.link.checkMessages(ctx) == nil
	}
	return missing() && sleep(ctx, recheckAfter) && missing()
}

// read starts to listen for a partition's messages. The mutex is held.
func (c *consumer) read(number int) (p *partition, err error) {
	p = &partition{puller: c.link.newPuller(consumerName(c.token, number))}
	p.sub, err = subscribe(c.link.conn, p.inbox+"*", func(reply *nats.Msg) {
		c.mu.Lock()
		if c.partitions[number] == p {
			c.check(c.arrive(p, reply))
		}
		c.mu.Unlock()
		signal(c.changed)
	})
	if err == nil {
		c.partitions[number] = p
	}
	return p, err
}

// take returns what has arrived, and asks for more where that leaves nothing.
func (c *consumer) take(limit int) []driver.Delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.member != nil && now.After(c.member.leaseEnd) {
		return nil // the partitions may be another's by now; the next renewal will tell
	}
	taken := c.ready.take(limit)
	for number, p := range c.partitions {
		switch {
		case p.unread > 0 || p.bulkFetching || p.open(now) || now.Before(p.pausedUntil) || !c.reads(number, p):
		case !p.behind:
			c.check(p.request(c.partitionPrefetch(), max(longPollBytes/len(c.partitions), minLongPollBytes), 2*c.tick, false))
		case c.ready.bytes < maxUnread:
			p.bulkFetching = true
			c.running.Go(func() { c.check(c.bulkFetch(number, p)) })
		}
	}
	return taken
}

// reads reports whether to ask for a partition's messages. The mutex is held.
func (c *consumer) reads(number int, p *partition) bool {
	return c.member == nil || c.partitions[number] == p && p.state == reading && !time.Now().After(c.member.leaseEnd)
}

// partitionPrefetch is how many messages one partition asks for. The mutex is held.
func (c *consumer) partitionPrefetch() int {
	window := max(c.queue.Window, 1)
	return max(window/len(c.partitions), min(window, minPull))
}

// bulkFetch waits for its turn, makes one large request if that is still wanted, and waits for its end.
func (c *consumer) bulkFetch(number int, p *partition) error {
	bytes, done, err := c.link.awaitBulkFetch(c.live)
	if err != nil {
		return err
	}
	defer done()
	defer signal(c.changed)
	c.mu.Lock()
	wanted := c.reads(number, p) && c.ready.bytes < maxUnread
	p.bulkFetching = false
	if wanted {
		err = p.request(c.partitionPrefetch(), bytes, bulkFetchWait, true)
	}
	ended, overdue := p.ended, p.overdue
	c.mu.Unlock()
	if wanted && err == nil {
		select {
		case <-ended:
		case <-time.After(time.Until(overdue)):
		case <-c.live.Done():
		}
	}
	return err
}

// arrive takes a reply to a pull. The mutex is held.
func (c *consumer) arrive(p *partition, reply *nats.Msg) error {
	p.answered = true
	isMessage, err := p.count(reply)
	if c.kind == private && errors.Is(err, errUnserved) {
		// A cluster may be choosing a leader, and to fail would drop the queue. Renew sees if it is gone.
		p.pausedUntil = time.Now().Add(askAgainAfter)
		time.AfterFunc(askAgainAfter, func() { signal(c.changed) })
		return nil
	}
	if !isMessage {
		return err
	}
	at, err := positionOf(reply.Reply)
	if err != nil {
		return err
	}
	receipt := driver.Receipt(at.stream)
	if c.kind != unordered {
		if isNew, err := p.advance(at, c.kind == ordered); !isNew {
			return err
		}
		receipt = c.nextReceipt()
	} else if _, again := c.pending[receipt]; again {
		return nil
	}
	c.admit(p, reply, at.stream, receipt)
	return nil
}

// nextReceipt numbers the messages of all partitions in the order in which the bus gets them.
func (c *consumer) nextReceipt() driver.Receipt {
	c.lastReceipt++
	return c.lastReceipt
}

func (c *consumer) admit(p *partition, msg *nats.Msg, sequence uint64, receipt driver.Receipt) {
	d := driver.Delivery{Message: messageOf(msg.Header, msg.Data), Receipt: receipt}
	var addressed bool
	if d.Topic, addressed = c.link.ns.parse(msg.Subject); addressed {
		d.Queue = c.queue.Name
	}
	d.Routed = addressed || !c.loose.take(d.Topic)
	if d.ID == "" {
		d.ID = c.link.ns.messageStream() + "-" + strconv.FormatUint(sequence, 10)
	}
	c.ready.add(p, &d, msg.Size())
	if c.kind != private {
		c.pending[receipt] = pendingAck{p, msg.Reply}
		p.unacked++
	}
}
