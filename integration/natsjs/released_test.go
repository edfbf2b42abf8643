package natsjs_test

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

// replay builds a recorded layout with the plain client. The program beside the file says what is in it.
func replay(t *testing.T, js jetstream.JetStream, path string) {
	t.Helper()
	var layout []struct {
		Config    jetstream.StreamConfig
		Consumers []struct {
			Config         jetstream.ConsumerConfig
			Unacknowledged int
		}
		Messages []*nats.Msg
	}
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &layout))
	for _, recorded := range layout {
		stream, err := js.CreateStream(soon(t), recorded.Config)
		require.NoError(t, err)
		var readers []jetstream.Consumer // one for each message that was delivered and not acknowledged
		for _, consumer := range recorded.Consumers {
			c, err := stream.CreateConsumer(soon(t), consumer.Config)
			require.NoError(t, err)
			for range consumer.Unacknowledged {
				readers = append(readers, c)
			}
		}
		for _, msg := range recorded.Messages {
			msg.Header.Del(jetstream.ExpectedLastSubjSeqHeader) // it names a sequence of the recorded stream
			_, err := js.PublishMsg(soon(t), msg)
			require.NoError(t, err)
		}
		for _, c := range readers {
			_, err := c.Next(jetstream.FetchContext(soon(t)))
			require.NoError(t, err)
		}
	}
}

func TestReleasedDataOpensWhole(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *broker{
		"server":  func(t *testing.T) *broker { return startBroker(t, server.Options{MaxPayload: 4096}) },
		"cluster": func(t *testing.T) *broker { brokers, _ := startCluster(t, 3, "max_payload: 4096"); return brokers[0] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := start(t)
			js := b.client(t)
			replay(t, js, "testdata/34c09cc/layout.json")
			m := bus(t, b.ClientURL())

			billing := inbox[mq.Message[placed]](t, m, "orders.#", mq.WithGroup("billing"), mq.WithPartitions(2))
			byKey := make(map[string][]any)
			for range 3 {
				msg := next(t, billing)
				byKey[msg.Key] = append(byKey[msg.Key], msg.ID(), msg.Topic, msg.Value.Item, maps.Collect(msg.Headers()))
			}
			none := map[string]string{}
			assert.Equal(t, map[string][]any{
				"a": {"1", "orders.eu", "tea", map[string]string{"Nats-Rollup": "100%"}, "2", "orders.eu", "pot", none},
				"d": {"3", "orders..new york", "cup", none},
			}, byKey, "what a dead member held")

			mail := inbox[mq.Message[any]](t, m, "orders.*", mq.WithPatterns("raw.#.end"), mq.WithGroup("mail"), mq.WithUnordered())
			byID := make(map[string]any)
			for range 4 {
				msg := next(t, mail)
				byID[msg.ID()] = msg.Value
			}
			assert.Equal(t, map[string]any{"1": map[string]any{"item": "tea"}, "2": map[string]any{"item": "pot"}, "4": []byte{0, 255}, "5": "café"}, byID)

			reminders := queue("reminders")
			reminders.Patterns = []string{"remind"}
			var delayed []any
			for _, d := range receive(t, openConsumer(t, open(t, b.ClientURL()), reminders), 2) {
				delayed = append(delayed, string(d.Body), d.Due.Format(time.DateOnly))
			}
			assert.Equal(t, []any{"far off", "2126-12-11", "overdue", "2027-01-04"}, delayed)

			letters, err := m.ListDeadLetters(soon(t), "Refunds EU", 0)
			require.NoError(t, err)
			require.Len(t, letters, 2)
			for _, l := range letters {
				assert.Equal(t, []any{"refunds", "k", mq.ReasonRejected, "no such order", 1, 2027}, []any{l.Topic, l.Key, l.Reason, l.Err.Error(), l.Attempt, l.At.Year()})
			}
			assert.Equal(t, map[string]string{"note": "two\nlines"}, maps.Collect(letters[0].Headers()))
			require.NoError(t, m.Redrive(soon(t), letters...))
			refunds := inbox[placed](t, m, "refunds", mq.WithGroup("Refunds EU"))
			assert.Equal(t, []placed{{"redriven"}, {"small"}, {strings.Repeat("x", 3850)}}, []placed{next(t, refunds), next(t, refunds), next(t, refunds)})
			assert.Zero(t, streamInfo(t, js, "mq_letters").State.Msgs)

			assert.NoError(t, open(t, b.ClientURL()).Publish(soon(t), []driver.Message{{Topic: "remind"}, {Topic: "remind"}}), "a batch")
			for _, name := range streamNames {
				assert.Equal(t, 1, streamInfo(t, js, name).Config.Replicas)
			}
		})
	}
}
