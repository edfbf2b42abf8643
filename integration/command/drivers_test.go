package command_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/anydriver"
)

func TestPublishAndTail(t *testing.T) {
	onEachDriver(t, func(t *testing.T, url string) {
		lines := background(t, "tail", "-url", url, "-n", "4", "a.*")
		require.Contains(t, nextLine(t, lines), "watching")

		succeed(t, "", "publish", "-url", url, "help", "unseen")
		ids := decodeLines(t, succeed(t, "", "publish", "-url", url, "-key", "k", "-header", "h=1,2", "a.b", "\x1b[2J\u009b"))
		assert.Equal(t, `{"id":"`+ids[0].ID+`","topic":"a.b","key":"k","headers":{"h":"1,2"},"value":"\u001b[2J\u009b"}`, nextLine(t, lines))

		ids = decodeLines(t, succeed(t, "\ufeffone\r\n\n \nthree\nfour", "publish", "-url", url, "a.c"))
		require.Len(t, ids, 4)
		for i, body := range []string{`"value":"one"`, `"value":" "`, `"value":"three"`} {
			assert.Equal(t, `{"id":"`+ids[i].ID+`","topic":"a.c",`+body+`}`, nextLine(t, lines))
		}
		assert.False(t, lines.Scan(), lines.Text())
	})
}

func TestTailReadsEachEncoding(t *testing.T) {
	onEachDriver(t, func(t *testing.T, url string) {
		lines := background(t, "tail", "-url", url, "-n", "3", "#")
		nextLine(t, lines)
		d, err := anydriver.Open(t.Context(), url)
		require.NoError(t, err)
		defer d.Close()
		for contentType, value := range map[string]string{"": `"7"`, "application/json": `7`, "application/msgpack": `55`} {
			require.NoError(t, d.Publish(t.Context(), []driver.Message{{ID: "1", Topic: "t", ContentType: contentType, Body: []byte("7")}}))
			assert.Equal(t, `{"id":"1","topic":"t","value":`+value+`}`, nextLine(t, lines))
		}
	})
}

func TestDeadLetters(t *testing.T) {
	onEachDriver(t, func(t *testing.T, url string) {
		bus := busOn(t, url)
		died := make(chan struct{}, 3)
		orders, err := mq.Topic[order]("orders").Pull(bus, mq.WithGroup("g"), mq.WithObserver(func(e mq.Event) {
			if e.Kind == mq.EventDeadLettered {
				died <- struct{}{}
			}
		}))
		require.NoError(t, err)
		next := func() *mq.Delivery[order] {
			got, err := orders.Receive(t.Context(), 1)
			require.NoError(t, err)
			return got[0]
		}
		for i, id := range []string{"a", "b", "c"} {
			require.NoError(t, bus.Publish("orders", order{i}, mq.WithID(id)))
			require.NoError(t, next().Nack(mq.Reject(errors.New("no address"))))
			<-died
		}
		dead := func(args ...string) string {
			return succeed(t, "", append([]string{"dead", args[0], "-url", url}, args[1:]...)...)
		}

		listed := decodeLines(t, dead("list"))
		require.Len(t, listed, 3)
		assert.Equal(t, line{
			ID: "b", Topic: "orders", Type: "command_test.order", Value: []byte(`{"ID":1}`),
			Subscription: "g", Reason: "rejected", Error: "no address", Attempts: 1, At: listed[1].At,
		}, listed[1])

		assert.JSONEq(t, `{"count":1}`, dead("redrive", "b"))
		assert.Equal(t, order{1}, next().Value)
		assert.JSONEq(t, `{"count":0}`, dead("discard", "-all", "-subscription", "another"))
		assert.JSONEq(t, `{"count":2}`, dead("discard", "-all"))
		assert.Empty(t, dead("list"))
	})
}

func TestRedriveSkipsTheLettersOfAnEndedSubscription(t *testing.T) {
	onEachDriver(t, func(t *testing.T, url string) {
		bus := busOn(t, url)
		live, err := mq.Topic[string]("t").Pull(bus, mq.WithGroup("live"))
		require.NoError(t, err)
		d, err := anydriver.Open(t.Context(), url)
		require.NoError(t, err)
		defer d.Close()
		for i, group := range []string{"live", "ended", "live", "ended"} {
			id := strconv.Itoa(i)
			require.NoError(t, d.Bury(t.Context(), driver.Letter{
				Message: driver.Message{ID: id, Topic: "t", Queue: group, ContentType: "text/plain", Body: []byte(id)},
				Ref:     id, Subscription: group, At: time.Now().Add(time.Duration(i-9) * time.Minute),
			}))
		}

		r := execute(t, "", "dead", "redrive", "-url", url, "-all")
		assert.Zero(t, r.code)
		assert.JSONEq(t, `{"count":2,"skipped":2}`, r.stdout)
		assert.Contains(t, r.stderr, `skipped 2 of the letters of "ended"`)
		assert.Len(t, decodeLines(t, succeed(t, "", "dead", "list", "-url", url)), 2)
		assert.Equal(t, 1, execute(t, "", "dead", "redrive", "-url", url, "1").code)

		require.NoError(t, bus.Publish("t", "last"))
		assert.Equal(t, []string{"0", "2"}, beforeLast(t, live))
	})
}

func TestPublishSaysWhenNoQueueTakesAMessage(t *testing.T) {
	onEachDriver(t, func(t *testing.T, url string) {
		puller, err := mq.Topic[string]("t").Pull(busOn(t, url), mq.WithGroup("g"))
		require.NoError(t, err)
		for _, delay := range []string{"0s", "1ms"} {
			for topic, unrouted := range map[string]bool{"t": false, "typo": true} {
				r := execute(t, "", "publish", "-url", url, "-delay", delay, topic, "a", "b")
				require.Zero(t, r.code, r.stderr)
				assert.Equal(t, unrouted, strings.Contains(r.stderr, `no queue takes the topic "typo"`), r.stderr)
				lines := decodeLines(t, r.stdout)
				require.Len(t, lines, 2)
				assert.Equal(t, unrouted, lines[1].Unrouted)
			}
		}
		succeed(t, "", "publish", "-url", url, "-delay", "200ms", "t", "last")
		assert.ElementsMatch(t, []string{"a", "b", "a", "b"}, beforeLast(t, puller))
	})
}
