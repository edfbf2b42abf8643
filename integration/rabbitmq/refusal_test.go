package rabbitmq_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq"
	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/recorder"
)

func TestAPrivateQueueHasNoConsumerTimeout(t *testing.T) {
	for _, release := range [][]amqptest.Option{nil, {amqptest.AsRabbitMQ43()}} {
		synctest.Test(t, func(t *testing.T) {
			s := newBubbleSandbox(t, amqptest.NewServer(t, release...))
			d := s.driver()
			c, err := d.Open(s.ctx, driver.Queue{Name: "p", Patterns: []string{"#"}, Private: true, Partitions: 1, Window: 1})
			require.NoError(t, err)
			require.NoError(t, d.Publish(s.ctx, numbered(0, 1)))
			held := s.receive(c, 1)
			time.Sleep(time.Hour)
			assert.NoError(t, c.Ack(s.ctx, receipts(held)))
		})
	}
}

func TestAPermanentRefusalReachesTheSubscriber(t *testing.T) {
	const everything, exchanges = ".*", `:(topics|direct|backup|sentinel|settings:g|shards:g|unsharded:g)$`
	permit := func(configure, write, read string) func(sandbox) {
		return func(s sandbox) { s.server.SetPermissions(configure, write, read) }
	}
	declare := func(queue string, exclusive bool) func(sandbox) {
		return func(s sandbox) {
			_, err := s.bareChannel().QueueDeclare(s.name+queue, true, false, exclusive, false, nil)
			require.NoError(s, err)
		}
	}
	for name, c := range map[string]struct {
		before, after func(sandbox)
		reason        string
	}{
		"no permission at all":   {before: permit("", "", ""), reason: "configure access to exchange"},
		"no reading a partition": {before: permit(everything, everything, exchanges+`|:members:|:seat:|:queue:g:0`), reason: "read access to queue"},
		"no reading the members": {before: permit(everything, everything, exchanges+`|:queue:|:seat:`), reason: "read access to queue"},
		"no slot":                {before: permit(exchanges+`|:queue:|:members:`, everything, everything), reason: "configure access to queue"},
		"other arguments":        {before: declare(":members:g", false), reason: "inequivalent arg"},
		"a locked queue":         {before: declare(":queue:g:1", true), reason: "exclusive access"},
		"withdrawn later":        {after: permit("", everything, everything), reason: "configure access to exchange"},
		"after a cut": {after: func(s sandbox) {
			s.server.SetPermissions(everything, everything, exchanges)
			s.server.DropConnections()
		}, reason: "read access to queue"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newBubbleSandbox(t, amqptest.NewServer(t))
				m := s.bus(mq.WithLogger(new(recorder.Log).Logger()))
				if c.before != nil {
					c.before(s)
				}
				sub, err := m.Subscribe("t", func(int) {}, mq.WithGroup("g"), mq.WithPartitions(2))
				if c.after != nil {
					require.NoError(t, err)
					time.Sleep(time.Second)
					require.NoError(t, sub.Err())
					c.after(s)
				}
				if err == nil {
					next(s, sub.Done())
					err = sub.Err()
				}
				assert.ErrorIs(t, err, driver.ErrRefused)
				assert.ErrorContains(t, err, c.reason)
			})
		})
	}
}

func TestARefusedFenceEndsTheSession(t *testing.T) {
	inBubble(t, func(s sandbox, server *amqptest.Server, d driver.Driver) {
		first := s.consumer(d, 1, 1)
		require.NoError(s, d.Publish(s.ctx, numbered(0, 1)))
		s.receive(first, 1)
		require.NoError(s, first.Close(s.ctx))
		second := s.consumer(d, 1, 1)
		server.SetPermissions(".*", "", ".*")
		_, err := second.Receive(s.ctx, 1)
		assert.ErrorIs(s, err, driver.ErrRefused)
	})
}

func TestTooFewChannelsAreARefusal(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		few := s
		few.url += "?channel_max=4"
		_, err := s.consumer(few.driver(), 8, 1).Receive(s.ctx, 1)
		assert.ErrorIs(t, err, driver.ErrRefused)
	})
}

func TestARefusedPrivateQueueIsNotLeftBehind(t *testing.T) {
	inBubble(t, func(s sandbox, server *amqptest.Server, d driver.Driver) {
		server.SetPermissions(".*", ".*", "^mq:(direct|backup|sentinel)$")
		_, err := d.Open(s.ctx, driver.Queue{Name: "p", Patterns: []string{"#"}, Private: true, Partitions: 1})
		require.ErrorIs(s, err, driver.ErrRefused)
		assert.Empty(s, server.QueueNames())
	})
}

func TestARefusedPublishFailsNoOther(t *testing.T) {
	inBubble(t, func(s sandbox, server *amqptest.Server, d driver.Driver) {
		s.consumer(d, 1, 1)
		server.SetPermissions(".*", "^mq:direct$", ".*")
		// The broker stops reading after the first publish, so both others are on the channel when it closes.
		unblock := server.BlockPublishers()
		var refused errgroup.Group
		refused.Go(func() error { return d.Publish(s.ctx, []driver.Message{{Queue: "g"}}) })
		synctest.Wait()
		refused.Go(func() error { return d.Publish(s.ctx, numbered(0, 1)) })
		synctest.Wait()
		time.AfterFunc(time.Second, unblock)
		assert.NoError(s, d.Publish(s.ctx, []driver.Message{{Queue: "g"}}))
		assert.ErrorIs(s, refused.Wait(), driver.ErrRefused)
	})
}
