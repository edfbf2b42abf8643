package rabbitmq

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/matcher"
)

func FuzzMessagesSurviveTheWire(f *testing.F) {
	f.Add("a.*", "id", "mq-key", "value")
	f.Add("", strings.Repeat("i", 256), strings.Repeat("n", 256), "\xff")
	f.Fuzz(func(t *testing.T, topic, id, name, value string) {
		sent := driver.Message{Topic: topic, ID: id, Key: value, Type: name, ContentType: id, Headers: map[string]string{name: value}}
		e := namespace("n").envelope(&sent)
		require.NoError(t, e.Headers.Validate())
		assert.Equal(t, sent, message(&amqp.Delivery{RoutingKey: e.key, MessageId: e.MessageId, Type: e.Type, ContentType: e.ContentType, Headers: e.Headers}))
	})
}

// phrases returns all texts of up to n of the words.
func phrases(n int, words ...string) []string {
	if n == 1 {
		return words
	}
	all := append([]string(nil), words...)
	for _, rest := range phrases(n-1, words...) {
		for _, word := range words {
			all = append(all, word+"."+rest)
		}
	}
	return all
}

func TestTamedKeysMatchNoLess(t *testing.T) {
	exact, tamed := matcher.New[string](), matcher.New[string]()
	for _, pattern := range phrases(5, "a", "", "*", "#") {
		require.LessOrEqual(t, strings.Count(bindingKey(pattern), "#"), 2)
		exact.Add(pattern, pattern)
		tamed.Add(bindingKey(pattern), pattern)
	}
	for _, topic := range phrases(4, "a", "", "*", "#") {
		matched := map[string]bool{}
		for _, pattern := range tamed.Match(routingKey(topic), nil) {
			matched[pattern] = true
		}
		for _, pattern := range exact.Match(topic, nil) {
			require.True(t, matched[pattern], "%q on %q", pattern, topic)
		}
	}
}

func TestLabels(t *testing.T) {
	assert.Equal(t, "Billing.eu-1_a", label("Billing.eu-1_a"))
	assert.Equal(t, "a%3Ab%20%25%FF", label("a:b %\xff"))
	long := strings.Repeat("x", 254)
	assert.Len(t, label(long+"a"), maxLabel)
	assert.NotEqual(t, label(long+"a"), label(long+"b"))
}
