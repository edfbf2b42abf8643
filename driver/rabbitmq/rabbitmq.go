// Package rabbitmq runs the bus on RabbitMQ, with no plugin. It is tested on 4.2.5 and on an
// imitation of 4.3, and refuses versions before 4.
//
//	d, err := rabbitmq.Open(ctx, "amqps://app:secret@broker.example.com/", rabbitmq.WithNamespace("shop"))
//	if err != nil {
//		return err
//	}
//	m := mq.NewMQ(mq.WithDriver(d))
//
// A group is a quorum queue for each partition, and a publish returns once the broker has confirmed
// it. docs/rabbitmq.md, in the repository, has the guarantees, the limits and the wire format.
package rabbitmq

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

// Open connects to the broker at an amqp:// or amqps:// URL. While the broker cannot be reached it
// keeps trying, until ctx ends; a refused login or an untrusted certificate fails at once. The
// driver outlives ctx, and reconnects by itself.
func Open(ctx context.Context, url string, opts ...Option) (driver.Driver, error) {
	s, err := newSettings(url, opts)
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	c := &client{settings: s}
	c.life, c.end = context.WithCancel(context.Background())
	c.publishing, c.consuming = newRenewable(c.connect), newRenewable(c.connect)
	c.publisher = newRenewable(c.openPublisher)
	if _, err := c.publisher.get(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("rabbitmq: %w", markPermanent(err))
	}
	return c, nil
}

var _ driver.Redriver = (*client)(nil)

// A client is the driver. It has two connections, because a broker that is short of memory or disk
// stops reading from those that publish, and needs acknowledgements to recover.
type client struct {
	*settings
	publishing, consuming *renewable[*connection]
	publisher             *renewable[*publisher]
	resumeAt              atomic.Pointer[time.Time] // of publishing, after an exchange was deleted

	life       context.Context // ends at Close
	end        context.CancelFunc
	spawning   sync.Mutex // orders the end of life with spawn, so that Close misses no goroutine
	goroutines sync.WaitGroup
}

func (c *client) Close() error {
	c.spawning.Lock()
	c.end()
	c.spawning.Unlock()
	for _, r := range []*renewable[*connection]{c.publishing, c.consuming} {
		if conn, made := r.last(); made {
			conn.hangUp()
		}
	}
	c.goroutines.Wait()
	return nil
}

// spawn runs f, which must return once the connections have closed, in a goroutine that Close awaits.
func (c *client) spawn(f func()) {
	c.spawning.Lock()
	defer c.spawning.Unlock()
	if c.life.Err() != nil {
		go f()
		return
	}
	c.goroutines.Go(f)
}

// await makes calls to the AMQP client, which knows no context. If ctx ends first they go on in the
// background, and undo, unless nil, gets their result.
func await[T any](ctx context.Context, c *client, call func() (T, error), undo func(T)) (T, error) {
	var result, none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	done := make(chan error)
	c.spawn(func() {
		var err error
		result, err = call()
		select {
		case done <- err:
		case <-ctx.Done():
			if err == nil && undo != nil {
				undo(result)
			}
		}
	})
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// manage runs requests on a channel of their own, and again if the connection fails under them.
func (c *client) manage(ctx context.Context, requests func(*amqp.Channel) error) error {
	return c.retry(ctx, func() error {
		conn, err := c.consuming.get(ctx)
		if err != nil {
			return err
		}
		return c.request(ctx, conn, requests)
	})
}

func (c *client) request(ctx context.Context, conn *connection, requests func(*amqp.Channel) error) error {
	_, err := await(ctx, c, func() (any, error) { return nil, conn.withChannel(requests) }, nil)
	return err
}

// failure says what the driver was doing, unless err is nil.
func failure(err error, doing string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("rabbitmq: %s: %w", fmt.Sprintf(doing, args...), markPermanent(err))
}
