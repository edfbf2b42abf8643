package natsjs_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/natsjs"
)

// denying is the configuration of a user who may not publish, or subscribe, to a subject.
func denying(action, subject string) string {
	return fmt.Sprintf("authorization { users [{user: u, password: p, permissions { %s { deny: %q } } }] }\nno_auth_user: u", action, subject)
}

func TestALastingRefusalEndsTheQueue(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ config, cause string }{
		{denying("publish", "$JS.API.CONSUMER.INFO.>"), "CONSUMER.INFO.mq_messages.q_0"},
		{denying("publish", "$JS.API.CONSUMER.CREATE.>"), "CONSUMER.CREATE.mq_messages.q_0"},
		{denying("publish", "$JS.API.CONSUMER.MSG.NEXT.*.q_1"), "MSG.NEXT.mq_messages.q_1"},
		{denying("publish", "$JS.API.DIRECT.>"), "DIRECT.GET.KV_mq_rosters"},
		{denying("publish", "$KV.>"), "$KV.mq_rosters.q"},
		{account("max_consumers: 1"), "maximum consumers"},
		{"max_subscriptions: 4", "maximum subscriptions"},
	} {
		t.Run(test.cause, func(t *testing.T) {
			t.Parallel()
			q := queue("q")
			q.Partitions = 2
			c, err := open(t, startConfigured(t, test.config).ClientURL()).Open(soon(t), q)
			if err == nil {
				err = failure(t, c)
				_ = c.Close(soon(t)) // it may be refused too
			}
			assert.ErrorIs(t, err, driver.ErrRefused)
			assert.ErrorContains(t, err, test.cause)
		})
	}
}

func TestARefusalReachesTheSubscriber(t *testing.T) {
	t.Parallel()
	m := bus(t, startConfigured(t, denying("publish", "$JS.API.CONSUMER.MSG.NEXT.>")).ClientURL())
	for _, kind := range []mq.SubscribeOption{mq.WithGroup("g"), mq.WithPrivateQueue()} {
		sub, err := m.Subscribe("t", func(int) {}, kind)
		require.NoError(t, err)
		require.Eventually(t, func() bool { return sub.Err() != nil }, patience, poll)
		assert.ErrorIs(t, sub.Err(), driver.ErrRefused)
	}
}

func TestTheDocumentedPermissionsSuffice(t *testing.T) {
	t.Parallel()
	allowed := `"mq.>", "$KV.mq_rosters.>", "$JS.ACK.>", "$JS.API.INFO"`
	for _, stream := range streamNames {
		for _, api := range []string{"STREAM.*", "STREAM.MSG.*", "CONSUMER.*", "CONSUMER.MSG.*", "DIRECT.GET"} {
			allowed += fmt.Sprintf(`, "$JS.API.%s.%s", "$JS.API.%[1]s.%[2]s.>"`, api, stream)
		}
	}
	b := startConfigured(t, smallServer+`
		authorization { users [{user: all, password: p}, {user: u, password: p, permissions { publish: [`+allowed+`], subscribe: ["_INBOX.>", "mq.roster.>"] }}] }
		no_auth_user: all`)
	d := open(t, "nats://u:p@"+b.Addr().String())
	c, letters := openConsumer(t, d, queue("q")), []driver.Letter{letter("A", 1, time.Now())}
	require.NoError(t, d.Publish(soon(t), []driver.Message{{Topic: "t", Mandatory: true}}))
	free := fill(t, b.client(t))
	require.NoError(t, d.Bury(soon(t), letters[0]))
	ack(t, c, receive(t, c, 1))
	free()
	stored, err := d.Letters(soon(t), "", 0)
	require.NoError(t, err)
	_, err = d.(driver.Redriver).Redrive(soon(t), stored)
	require.NoError(t, err)
	assert.Equal(t, []string{"A"}, ids(receive(t, c, 1)))
	require.NoError(t, c.Close(soon(t)))
	assert.NoError(t, d.Delete(soon(t), "q"))
}

func TestARefusedAcknowledgement(t *testing.T) {
	t.Parallel()
	d := open(t, startConfigured(t, denying("publish", "$JS.ACK.>")).ClientURL())
	c := openConsumer(t, d, queue("q"))
	require.NoError(t, d.Publish(soon(t), numbered(1, 0)))
	assert.ErrorIs(t, c.Ack(soon(t), []driver.Receipt{receive(t, c, 1)[0].Receipt}), driver.ErrRefused)
}

func TestARefusedSetting(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	d, q := open(t, b.ClientURL()), queue("q")
	editStream(t, b.client(t), "mq_messages", func(c *jetstream.StreamConfig) { c.ConsumerLimits.InactiveThreshold = time.Second })
	q.Private = true
	_, err := d.Open(soon(t), q)
	assert.ErrorIs(t, err, driver.ErrRefused)
	assert.ErrorContains(t, err, "inactive threshold")
}

func TestARefusalAtTheStart(t *testing.T) {
	t.Parallel()
	for cause, config := range map[string]string{
		"STREAM.CREATE": denying("publish", "$JS.API.STREAM.CREATE.>"), "_INBOX": denying("subscribe", "_INBOX.>"),
		"maximum number of streams": account("max_streams: 2"),
	} {
		err := refused(t, startConfigured(t, config).ClientURL())
		assert.ErrorIs(t, err, driver.ErrRefused)
		assert.ErrorContains(t, err, cause)
	}
}

func TestADenialEndsOnlyWhatItConcerns(t *testing.T) {
	t.Parallel()
	b := startConfigured(t, `authorization { users [{user: u, password: p, permissions {
		publish { deny: ["mq.msg.*.secret", "mq.roster.>", "$JS.API.CONSUMER.MSG.NEXT.*.other_0"] }, subscribe { deny: "mq.roster.>" } } }] }
		no_auth_user: u`)
	heard := make(chan error, 100)
	d := open(t, b.ClientURL(), natsjs.WithClientOptions(nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { heard <- err })))
	c := openConsumer(t, d, queue("q"))
	assert.ErrorIs(t, failure(t, openConsumer(t, d, queue("other"))), driver.ErrRefused)
	batch := numbered(3, 0)
	batch[1].Topic = "secret"
	assert.ErrorIs(t, d.Publish(soon(t), batch[1:2]), driver.ErrRefused)
	assert.ErrorIs(t, d.Publish(soon(t), batch), driver.ErrRefused)
	assert.ErrorIs(t, next(t, heard), nats.ErrPermissionViolation, "the user's handler still hears of it")

	require.NoError(t, d.Publish(soon(t), batch[2:]))
	assert.Equal(t, []string{"2"}, ids(receive(t, c, 1)))
}

func TestARevokedLogin(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{Username: "app", Password: "old", AuthTimeout: patience.Seconds()})
	d := open(t, b.ClientURL(), natsjs.WithClientOptions(nats.UserInfo("app", "old")))
	c := openConsumer(t, d, queue("q"))
	b.options.Password = "new"
	require.NoError(t, b.restart())
	assert.NotErrorIs(t, failure(t, c), driver.ErrRefused, "the bus first tries to open the queue again")
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := d.Open(ctx, queue("q"))
		return errors.Is(err, driver.ErrRefused) && errors.Is(err, nats.ErrAuthorization)
	}, patience, poll)

	b.options.Password = "old"
	require.NoError(t, b.restart())
	openConsumer(t, d, queue("q"))
}
