package rabbitmq_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/driver"
)

func numbered(from, to int) (msgs []driver.Message) {
	for i := from; i < to; i++ {
		msgs = append(msgs, driver.Message{ID: strconv.Itoa(i), Topic: "t"})
	}
	return msgs
}

// inBubble runs a test on amqptest, with a fake clock.
func inBubble(t *testing.T, test func(sandbox, *amqptest.Server, driver.Driver)) {
	synctest.Test(t, func(t *testing.T) {
		server := amqptest.NewServer(t)
		s := newBubbleSandbox(t, server)
		test(s, server, s.driver())
	})
}

func TestAnUnroutedMessageIsNamed(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		d := s.driver()
		for want, m := range map[string]driver.Message{
			`no such queue for the topic "a.x"`: {Topic: "a.x", Mandatory: true},
			`no such queue for the topic "a.*"`: {Topic: "a.*", Mandatory: true},
			`no such queue: "g"`:                {Topic: "a.x", Queue: "g"},
		} {
			for _, msgs := range [][]driver.Message{{m}, {{Topic: "t"}, m, {Topic: "later", Mandatory: true}}} {
				err := d.Publish(s.ctx, msgs)
				assert.ErrorIs(t, err, driver.ErrNoQueue)
				assert.ErrorContains(t, err, want)
			}
		}
	})
}

func TestATooLargeMessageDisturbsNoOther(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		d := s.driver()
		c := s.consumer(d, 1, 64)
		var others errgroup.Group
		for _, m := range numbered(0, 200) {
			others.Go(func() error { return d.Publish(s.ctx, []driver.Message{m}) })
		}
		err := d.Publish(s.ctx, []driver.Message{{Body: make([]byte, 16<<20+1)}})
		require.ErrorIs(t, err, driver.ErrTooLarge)
		assert.ErrorContains(t, err, "max_message_size is 16777216")
		assert.ErrorIs(t, d.Publish(s.ctx, []driver.Message{{Key: strings.Repeat("k", 128<<10)}}), driver.ErrTooLarge)
		require.NoError(t, others.Wait())

		require.NoError(t, d.Publish(s.ctx, []driver.Message{{ID: "last"}}))
		assert.Equal(t, "last", s.receive(c, 201)[200].ID, "none was sent twice")
	})
}

func TestABatchThatIsCutShortStoresNothing(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		d := s.driver()
		c := s.consumer(d, 1, 64)
		require.NoError(t, d.Publish(s.ctx, numbered(0, 2)))
		require.ErrorIs(t, d.Publish(&countdownContext{s.ctx, 50}, numbered(2, 100)), context.Canceled)
		require.NoError(t, d.Publish(s.ctx, numbered(100, 102)))
		assert.Equal(t, []string{"0", "1", "100", "101"}, ids(s.receive(c, 4)))
	})
}

// A countdownContext is a context that ends once it has been asked so many times.
type countdownContext struct {
	context.Context
	left int
}

func (f *countdownContext) Err() error {
	if f.left--; f.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestARefusedMessageIsSentAgainButNotForEver(t *testing.T) {
	inBubble(t, func(s sandbox, server *amqptest.Server, d driver.Driver) {
		server.NackNextPublishes(maxNacks)
		assert.NoError(s, d.Publish(s.ctx, numbered(0, 1)))
		server.NackNextPublishes(maxNacks + 1)
		assert.ErrorContains(s, d.Publish(s.ctx, numbered(0, 1)), "the broker did not take the message")
	})
}

func TestAnAlarmStopsPublishersOnly(t *testing.T) {
	inBubble(t, func(s sandbox, server *amqptest.Server, d driver.Driver) {
		c := s.consumer(d, 1, 1)
		require.NoError(s, d.Publish(s.ctx, numbered(0, 10)))
		defer server.BlockPublishers()()
		for n := 1; n <= 2; n++ {
			ctx, cancel := context.WithTimeout(s.ctx, time.Second)
			assert.ErrorIs(s, d.Publish(ctx, numbered(0, n)), context.DeadlineExceeded)
			cancel()
		}
		require.NoError(s, c.Ack(s.ctx, receipts(s.receive(c, 10))))
		require.NoError(s, c.Close(s.ctx))
		q, _ := server.Queue("mq:queue:g:0")
		assert.Zero(s, len(q.Ready)+q.Unacked)
	})
}

func TestWildcardsDoNotStallTheBroker(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		d, stars := s.driver(), strings.Repeat("*.", 100)+"*"
		c, err := d.Open(s.ctx, driver.Queue{Name: "g", Patterns: []string{strings.Repeat("#.a.", 30) + "z", stars}, Partitions: 1, Window: 1})
		require.NoError(t, err)
		for _, topic := range []string{stars, strings.Repeat("a.", 120) + "z"} {
			require.NoError(t, d.Publish(s.ctx, []driver.Message{{Topic: topic}}))
			assert.Equal(t, topic, s.receive(c, 1)[0].Topic)
		}
	})
}
