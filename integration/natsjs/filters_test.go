package natsjs_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/natsjs"
	"github.com/mq/mq/matcher"
)

// subjectsOf returns a function that publishes messages, and returns the subjects that they had.
func subjectsOf(t *testing.T, b *broker, d driver.Driver) func([]driver.Message) []string {
	conn := b.client(t).Conn()
	sent := make(chan *nats.Msg, 100)
	_, err := conn.ChanSubscribe("mq.msg.>", sent)
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	return func(msgs []driver.Message) (subjects []string) {
		require.NoError(t, d.Publish(soon(t), msgs))
		for range msgs {
			subjects = append(subjects, next(t, sent).Subject)
		}
		return subjects
	}
}

func TestFiltersTakeWhatThePatternsMatchInOnePartition(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	d, js := open(t, b.ClientURL(), natsjs.WithPartialBatches()), b.client(t)
	publish, random := subjectsOf(t, b, d), rand.New(rand.NewPCG(1, 2))
	draw := func() string {
		words := make([]string, random.IntN(4))
		for i := range words {
			words[i] = []string{"a", "b", "", "*", "#", ">", "%", "a b"}[random.IntN(8)]
		}
		return strings.Join(words, ".")
	}
	for range 500 {
		q := driver.Queue{Name: "q", Patterns: []string{draw(), draw(), draw()}, Partitions: 1 + random.IntN(3)}
		patterns := matcher.New[int]()
		for i, pattern := range q.Patterns {
			patterns.Add(pattern, i)
		}
		c, err := d.Open(soon(t), q)
		require.NoError(t, err)
		filters := make([][]string, q.Partitions)
		for partition := range filters {
			made, err := js.Consumer(soon(t), "mq_messages", "q_"+strconv.Itoa(partition))
			require.NoError(t, err)
			filters[partition] = made.CachedInfo().Config.FilterSubjects
		}
		require.NoError(t, c.Close(soon(t)))
		require.NoError(t, d.Delete(soon(t), q.Name))

		msgs := make([]driver.Message, 20)
		for i := range msgs {
			msgs[i] = driver.Message{Topic: draw(), Key: draw()}
		}
		for i, subject := range publish(msgs) {
			require.True(t, server.IsValidLiteralSubject(subject), subject)
			var matching []int
			for partition := range filters {
				if slices.ContainsFunc(filters[partition], func(f string) bool { return server.SubjectMatchesFilter(subject, f) }) {
					matching = append(matching, partition)
				}
			}
			m := &msgs[i]
			exact := m.Topic != "" && !strings.Contains(strings.Join(q.Patterns, " "), "#.")
			if len(patterns.Match(m.Topic, nil)) > 0 {
				require.Equal(t, []int{m.Shard() % q.Partitions}, matching, "%q on %q", q.Patterns, m.Topic)
			} else if exact {
				require.Empty(t, matching, "%q on %q", q.Patterns, m.Topic)
			}
		}
	}
}
