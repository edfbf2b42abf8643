package natsjs

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/driver"
)

// The kinds of queue.
const (
	ordered   = "ordered"
	unordered = "unordered"
	private   = "private"
)

// queueSettings is what a queue's first Open fixes. Its consumers carry it as metadata.
type queueSettings struct {
	kind       string
	partitions int
	patterns   string // escaped, and separated by spaces
}

func queueSettingsOf(q *driver.Queue) queueSettings {
	t := queueSettings{kind: ordered, partitions: q.Partitions}
	if q.Private {
		t.kind = private
	} else if q.Unordered {
		t.kind = unordered
	}
	patterns := make([]string, len(q.Patterns))
	for i, pattern := range q.Patterns {
		patterns[i] = inPatternList.escapeName(pattern)
	}
	t.patterns = strings.Join(patterns, " ")
	return t
}

var inPatternList = printableExcept(" ")

func queueSettingsIn(info *jetstream.ConsumerInfo) queueSettings {
	metadata := info.Config.Metadata
	partitions, _ := strconv.Atoi(metadata["mq.partitions"]) // 0 for a consumer that is not ours
	return queueSettings{metadata["mq.kind"], partitions, metadata["mq.patterns"]}
}

func (t queueSettings) metadata() map[string]string {
	return map[string]string{"mq.kind": t.kind, "mq.partitions": strconv.Itoa(t.partitions), "mq.patterns": t.patterns}
}

func (t queueSettings) patternList() []string {
	patterns := strings.Fields(t.patterns)
	for i, pattern := range patterns {
		patterns[i] = unescapeName(pattern)
	}
	return patterns
}

func (t queueSettings) String() string {
	return fmt.Sprintf("%s, with %d partition(s) and the patterns %q", t.kind, t.partitions, t.patternList())
}

const (
	// An ordered partition is leased as a whole, so its messages need no timeout of their own.
	neverRedeliver = 365 * 24 * time.Hour
	// idleLeases is for how many leases a private queue or a spare membership outlives its process.
	idleLeases = 3
	// requestsAtOnce bounds calls to the JetStream API that run side by side.
	requestsAtOnce = 8
)

func (s *settings) consumerConfig(q *driver.Queue, partition int) jetstream.ConsumerConfig {
	t := queueSettingsOf(q)
	config := jetstream.ConsumerConfig{
		Durable: consumerName(tokenOf(q.Name), partition), Description: inHeaderValue.escape(q.Name), Metadata: t.metadata(),
		FilterSubjects: s.ns.filters(q, partition), DeliverPolicy: jetstream.DeliverNewPolicy, MaxAckPending: -1,
	}
	switch t.kind {
	case ordered:
		config.AckWait = neverRedeliver
	case unordered:
		config.AckWait, config.MaxWaiting = s.lease, 1<<16
	case private: // nobody else could take its messages, and the server keeps a consumer that owes acknowledgements
		config.AckPolicy, config.InactiveThreshold = jetstream.AckNonePolicy, idleLeases*s.lease
	}
	return config
}

func (d *client) Open(ctx context.Context, q driver.Queue) (driver.Consumer, error) {
	if q.Partitions < 1 || q.Partitions > driver.Shards {
		return nil, fmt.Errorf("natsjs: a queue has 1 to %d partitions, not %d", driver.Shards, q.Partitions)
	}
	var c driver.Consumer
	err := d.do(ctx, fmt.Sprintf("opening the queue %q", q.Name), func(ctx context.Context, l *link) error {
		first, err := l.ensureQueue(ctx, &q)
		if err == nil {
			c = newConsumer(d, l, q, first)
		}
		return markPermanent(err)
	})
	if err == nil && !q.Private {
		d.declared.Store(q.Name, &q)
	}
	return c, err
}

// restore creates the queues that this process has declared, on a server that has lost them. Until
// then it would confirm their messages, and drop them.
func (d *client) restore(l *link) error {
	ctx, cancel := within(d.life, l.life)
	defer cancel()
	for _, q := range d.declared.Range {
		if _, err := l.ensureQueue(ctx, q.(*driver.Queue)); err != nil && isTransient(err) {
			return err // a refusal is left for the queue's next Open to report
		}
	}
	return nil
}

// ensureQueue returns partition 0, which goes first and so settles a race between differing settings.
func (l *link) ensureQueue(ctx context.Context, q *driver.Queue) (first *jetstream.ConsumerInfo, err error) {
	err = l.forQueue(ctx, q, func(ctx context.Context) error {
		if first, err = l.ensurePartition(ctx, q, 0); err != nil {
			return err
		}
		rest, ctx := errgroup.WithContext(ctx)
		rest.SetLimit(requestsAtOnce)
		for partition := 1; partition < q.Partitions; partition++ {
			rest.Go(func() error { _, err := l.ensurePartition(ctx, q, partition); return err })
		}
		return rest.Wait()
	})
	return first, err
}

func (l *link) ensurePartition(ctx context.Context, q *driver.Queue, partition int) (*jetstream.ConsumerInfo, error) {
	info, err := l.partitionInfo(ctx, q.Name, partition)
	if errors.Is(err, driver.ErrNoQueue) {
		if err := l.checkMessages(ctx); err != nil {
			return nil, err
		}
		_, err = l.js.CreateConsumer(ctx, l.ns.messageStream(), l.consumerConfig(q, partition))
		if err == nil || errors.Is(err, jetstream.ErrConsumerExists) {
			info, err = l.partitionInfo(ctx, q.Name, partition)
		}
	}
	if err == nil && queueSettingsIn(info) != queueSettingsOf(q) {
		err = fmt.Errorf("%w: it is %v", driver.ErrConflict, queueSettingsIn(info))
	}
	return info, err
}

func (l *link) partitionInfo(ctx context.Context, queue string, partition int) (*jetstream.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	c, err := l.js.Consumer(ctx, l.ns.messageStream(), consumerName(tokenOf(queue), partition))
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		return nil, fmt.Errorf("%w: %q", driver.ErrNoQueue, queue)
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, fmt.Errorf("%w: %q: %w", driver.ErrNoQueue, queue, err)
	case err != nil:
		return nil, err
	}
	return c.CachedInfo(), nil
}

func (d *client) Delete(ctx context.Context, queue string) error {
	d.declared.Delete(queue)
	return d.do(ctx, "deleting a queue", func(ctx context.Context, l *link) error { return l.deleteQueue(ctx, queue) })
}

// deleteQueue ends with partition 0, so that a deletion that is cut short can be repeated.
func (l *link) deleteQueue(ctx context.Context, queue string) error {
	first, err := l.partitionInfo(ctx, queue, 0)
	if err != nil {
		return err
	}
	for partition := max(queueSettingsIn(first).partitions, 1) - 1; partition >= 0; partition-- {
		err := l.js.DeleteConsumer(ctx, l.ns.messageStream(), consumerName(tokenOf(queue), partition))
		if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return err
		}
	}
	return nil
}
