package rabbitmq_test

import (
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/recorder"
	"github.com/mq/mq/internal/testenv"
)

func TestAGroupWithoutMembersMissesNothingAfterTheTopicExchangeIsDeleted(t *testing.T) {
	test := func(s sandbox) {
		require.NoError(s, s.consumer(s.driver(), 1, 1).Close(s.ctx))
		ch := s.bareChannel()
		deliveries, err := ch.Consume(s.name+":queue:g:0", "", true, false, false, false, nil)
		require.NoError(s, err)
		var publisher driver.Driver
		for round, msgs := range [][]driver.Message{numbered(0, 1), numbered(1, 2), numbered(2, 4)} {
			require.NoError(s, ch.ExchangeDelete(s.name+":topics", false, false))
			if round == 0 { // it starts after one deletion, and runs during the others
				publisher = s.driver()
			}
			require.NoError(s, publisher.Publish(s.ctx, msgs))
			for _, m := range msgs {
				assert.Equal(s, m.ID, next(s, deliveries).MessageId)
			}
		}
	}
	inBubble(t, func(s sandbox, _ *amqptest.Server, _ driver.Driver) { test(s) })
	t.Run("RabbitMQ", func(t *testing.T) { test(newSandbox(t, testenv.RabbitMQ(t))) })
}

func TestANamespaceThatWasNeverDamagedRoutesPastTheBackup(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		s.consumer(s.driver(), 1, 1)
		s.consumer(s.driver(), 1, 1)
		require.NoError(t, s.bareChannel().QueueUnbind(s.name+":queue:g:0", "#", s.name+":topics", nil))
		assert.ErrorIs(t, s.driver().Publish(s.ctx, []driver.Message{{Topic: "t", Mandatory: true}}), driver.ErrNoQueue)
	})
}

// Each kind of subscription runs in a process of its own, since one's repair must hide nothing from another.
func TestSubscriptionsOutliveDamage(t *testing.T) {
	deleting := func(exchanges ...string) func(*amqp.Channel, string) error {
		return func(ch *amqp.Channel, ns string) (err error) {
			for _, name := range exchanges {
				if err == nil {
					err = ch.ExchangeDelete(ns+name, false, false)
				}
			}
			return err
		}
	}
	all := []string{"sole", "split", "private"}
	for name, c := range map[string]struct {
		damage     func(ch *amqp.Channel, ns string) error
		repairTime time.Duration
		logged     []string
	}{
		"topics":         {deleting("topics"), 0, all},
		"every exchange": {deleting("topics", "backup", "direct", "settings:sole", "shards:split", "unsharded:split"), 0, all},
		"topics, declared again by another program": {func(ch *amqp.Channel, ns string) error {
			_ = deleting("topics")(ch, ns) // a failure closes the channel
			return ch.ExchangeDeclare(ns+"topics", "topic", true, false, false, false, nil)
		}, noticeWithin, all},
		"shards":    {deleting("shards:split"), noticeWithin, []string{"split"}},
		"unsharded": {deleting("unsharded:split"), noticeWithin, []string{"split"}},
		"direct":    {deleting("direct"), 2 * rebindEvery, nil},
		"backup":    {deleting("backup"), 0, nil},
		"settings":  {deleting("settings:sole"), 2 * rebindEvery, []string{"sole"}},
		"bindings": {func(ch *amqp.Channel, ns string) error {
			_ = ch.QueueUnbind(ns+"queue:sole:0", "t", ns+"topics", nil)
			_ = ch.QueueUnbind(ns+"queue:split:0", "", ns+"unsharded:split", nil)
			return ch.ExchangeUnbind(ns+"shards:split", "t", ns+"topics", false, nil)
		}, 2 * rebindEvery, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newBubbleSandbox(t, amqptest.NewServer(t))
				logs, takes := map[string]*recorder.Log{}, map[string]func(int) []reading{}
				for kind, opts := range map[string][]mq.SubscribeOption{
					"sole": {mq.WithGroup("sole")}, "split": {mq.WithGroup("split"), mq.WithPartitions(2)}, "private": {mq.WithPrivateQueue()},
				} {
					logs[kind] = new(recorder.Log)
					takes[kind] = collect[int](s, s.bus(mq.WithLogger(logs[kind].Logger())), "t", opts...)
					time.Sleep(checkEvery / 3)
				}
				publisher := s.bus()
				require.NoError(t, c.damage(s.bareChannel(), s.name+":"))
				time.Sleep(c.repairTime)

				var want []reading
				for i := range 8 {
					id := strconv.Itoa(i)
					require.NoError(t, publisher.Publish("t", i, mq.WithID(id)))
					want = append(want, reading{id: id, topic: "t", value: i})
				}
				for kind, take := range takes {
					assert.ElementsMatch(t, want, take(len(want)), kind)
				}
				assert.NoError(t, s.driver().Publish(s.ctx, []driver.Message{{Queue: "sole", Body: []byte{1}}}), "a redrive finds the group")

				time.Sleep(time.Minute)
				var logged []string
				for kind, log := range logs {
					for range log.Count("messages may have been missed") {
						logged = append(logged, kind)
					}
				}
				assert.ElementsMatch(t, c.logged, logged)
			})
		})
	}
}

func TestADeletionIsNoticedThoughTheExchangeIsBack(t *testing.T) {
	s := newSandbox(t, testenv.RabbitMQ(t))
	var log recorder.Log
	m, ch := s.bus(mq.WithLogger(log.Logger())), s.bareChannel()
	take := collect[int](s, m, "t", mq.WithGroup("g"))
	require.NoError(t, ch.ExchangeDelete(s.name+":topics", false, false))
	require.NoError(t, ch.ExchangeDeclare(s.name+":topics", "topic", true, false, false, false, nil))
	s.awaitLog(&log, "messages may have been missed")
	assert.Positive(t, log.Count(s.name+":topics"), "the log names the exchange")
	require.Eventually(t, func() bool { return m.Publish("t", 7, mq.WithMandatory()) == nil }, time.Minute, 10*time.Millisecond)
	assert.Equal(t, 7, take(1)[0].value)
}

func TestRepairsDoNotUndoADelete(t *testing.T) {
	for _, again := range []bool{false, true} {
		inBubble(t, func(s sandbox, server *amqptest.Server, d driver.Driver) {
			idle := s.consumer(d, 2, 1) // it has not received, so the broker does not tell it
			require.NoError(s, d.Delete(s.ctx, "g"))
			want := driver.ErrNoQueue
			if again {
				_, err := d.Open(s.ctx, driver.Queue{Name: "g", Patterns: []string{"other"}, Partitions: 2})
				require.NoError(s, err)
				want = driver.ErrConflict
			}
			assert.ErrorIs(s, s.awaitLoss(idle), want)
			assert.ErrorIs(s, d.Publish(s.ctx, []driver.Message{{Topic: "t", Mandatory: true}}), driver.ErrNoQueue)
			assert.Equal(s, again, len(server.QueueNames()) > 0)
		})
	}
}

func TestAGroupWithoutItsSettingsCanBeDeleted(t *testing.T) {
	inBubble(t, func(s sandbox, server *amqptest.Server, d driver.Driver) {
		require.NoError(s, s.consumer(d, 2, 1).Close(s.ctx))
		require.NoError(s, s.bareChannel().ExchangeDelete("mq:settings:g", false, false))
		require.NoError(s, d.Delete(s.ctx, "g"))
		assert.Empty(s, server.QueueNames())
	})
}

func TestPublishRestoresDeletedExchanges(t *testing.T) {
	inBubble(t, func(s sandbox, _ *amqptest.Server, d driver.Driver) {
		ch := s.bareChannel()
		for _, msgs := range [][]driver.Message{numbered(0, 1), numbered(0, 2), {{Body: make([]byte, 2*trustedBody)}}} {
			require.NoError(s, ch.ExchangeDelete("mq:topics", false, false))
			require.NoError(s, ch.ExchangeDelete("mq:direct", false, false))
			assert.NoError(s, d.Publish(s.ctx, msgs))
		}
	})
}

func TestAPrivateQueueThatMayHaveMissedMessagesFails(t *testing.T) {
	private := driver.Queue{Name: "p", Patterns: []string{"#"}, Private: true, Partitions: 1, Window: 1}
	for name, fault := range map[string]func(sandbox, *amqptest.Server, driver.Driver){
		"a cut":     func(_ sandbox, server *amqptest.Server, _ driver.Driver) { server.DropConnections() },
		"a restart": func(_ sandbox, server *amqptest.Server, _ driver.Driver) { server.Restart() },
		"a stall":   func(s sandbox, _ *amqptest.Server, _ driver.Driver) { s.network.consuming().stall(time.Minute) },
		// Only the queue's own connection may delete it, which a second consumer does when it closes.
		"an expiry": func(s sandbox, _ *amqptest.Server, d driver.Driver) {
			twin, err := d.Open(s.ctx, private)
			require.NoError(s, err)
			require.NoError(s, twin.Close(s.ctx))
		},
	} {
		for _, receiving := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, receiving %t", name, receiving), func(t *testing.T) {
				inBubble(t, func(s sandbox, server *amqptest.Server, d driver.Driver) {
					c, err := d.Open(s.ctx, private)
					require.NoError(s, err)
					if receiving {
						s.receiveFor(c, time.Second)
					}
					fault(s, server, d)
					assert.NotErrorIs(s, s.awaitLoss(c), driver.ErrRefused)
				})
			})
		}
	}
}
