package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"golang.org/x/sync/errgroup"
)

// peerConnections is the size of a peer's pool. mq uses six.
const peerConnections = 32

// openPool connects the whole pool, so that no run pays for logging in.
func openPool(ctx context.Context, url string) (*pgxpool.Pool, error) {
	pool, err := pgxpool.New(ctx, fmt.Sprint(url, "&pool_max_conns=", peerConnections))
	if err != nil {
		return nil, err
	}
	for range peerConnections {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Release()
	}
	return pool, nil
}

type job struct{ order }

func (job) Kind() string { return "order" }

// riverClient has many more workers and much shorter pauses than River's defaults.
type riverClient struct {
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
	handle func(order)
}

func openRiver(ctx context.Context, url string) (client, error) {
	pool, err := openPool(ctx, url)
	if err != nil {
		return nil, err
	}
	quiet, d := slog.New(slog.DiscardHandler), riverpgxv5.New(pool)
	migrator, err := rivermigrate.New(d, &rivermigrate.Config{Logger: quiet})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	c, workers := &riverClient{pool: pool}, river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, j *river.Job[job]) error {
		c.handle(j.Args.order)
		return nil
	}))
	c.client, err = river.NewClient(d, &river.Config{
		Logger: quiet, Workers: workers, FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2000}},
	})
	return c, err
}

func (c *riverClient) Publish(ctx context.Context, orders []order) error {
	if len(orders) == 1 {
		_, err := c.client.Insert(ctx, job{orders[0]}, nil)
		return err
	}
	jobs := make([]river.InsertManyParams, len(orders))
	for i, o := range orders {
		jobs[i].Args = job{o}
	}
	_, err := c.client.InsertManyFast(ctx, jobs)
	return err
}

func (c *riverClient) Consumer(ctx context.Context, _ int, handle func(order)) (func() error, error) {
	c.handle = handle
	return func() error { return c.client.Start(ctx) }, nil
}

func (c *riverClient) unsettled(ctx context.Context) (n int64, err error) {
	err = c.pool.QueryRow(ctx, `SELECT count(*) FROM river_job WHERE state IN ('available', 'running')`).Scan(&n)
	return n, err
}

func (c *riverClient) Close() error {
	defer c.pool.Close()
	return c.client.Stop(context.Background())
}

// watermillClient has ten times the default batch, and a much shorter pause. Its default schema is a
// log: it stores one offset for each batch, and never removes a message.
type watermillClient struct {
	pool       *pgxpool.Pool
	publisher  *wsql.Publisher
	subscriber *wsql.Subscriber
	reader     errgroup.Group
}

func openWatermill(ctx context.Context, url string) (client, error) {
	pool, err := openPool(ctx, url)
	if err != nil {
		return nil, err
	}
	c, db, schema := &watermillClient{pool: pool}, wsql.BeginnerFromPgx(pool), wsql.DefaultPostgreSQLSchema{SubscribeBatchSize: 1000}
	if c.publisher, err = wsql.NewPublisher(db, wsql.PublisherConfig{SchemaAdapter: schema}, watermill.NopLogger{}); err != nil {
		return nil, err
	}
	c.subscriber, err = wsql.NewSubscriber(db, wsql.SubscriberConfig{
		ConsumerGroup: group, PollInterval: 5 * time.Millisecond, SchemaAdapter: schema, OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{},
	}, watermill.NopLogger{})
	if err != nil {
		return nil, err
	}
	return c, c.subscriber.SubscribeInitialize(topic)
}

func (c *watermillClient) Publish(_ context.Context, orders []order) error {
	msgs := make([]*message.Message, len(orders))
	for i, o := range orders {
		body, err := json.Marshal(o)
		if err != nil {
			return err
		}
		msgs[i] = message.NewMessage(strconv.FormatInt(o.ID, 10), body)
	}
	return c.publisher.Publish(topic, msgs...)
}

func (c *watermillClient) Consumer(ctx context.Context, _ int, handle func(order)) (func() error, error) {
	return func() error { return c.consume(ctx, handle) }, nil
}

func (c *watermillClient) consume(ctx context.Context, handle func(order)) error {
	msgs, err := c.subscriber.Subscribe(ctx, topic)
	if err != nil {
		return err
	}
	c.reader.Go(func() error {
		for msg := range msgs {
			var o order
			if err := json.Unmarshal(msg.Payload, &o); err != nil {
				return err
			}
			handle(o)
			msg.Ack()
		}
		return nil
	})
	return nil
}

func (c *watermillClient) unsettled(ctx context.Context) (n int64, err error) {
	err = c.pool.QueryRow(ctx, `SELECT count(*) FROM (SELECT transaction_id, "offset" FROM watermill_orders ORDER BY 1 DESC, 2 DESC LIMIT 1) m,
		watermill_offsets_orders o WHERE (m.transaction_id, m."offset") > (o.last_processed_transaction_id, o.offset_acked)`).Scan(&n)
	return n, err
}

func (c *watermillClient) Close() error {
	defer c.pool.Close()
	return errors.Join(c.publisher.Close(), c.subscriber.Close(), c.reader.Wait())
}
