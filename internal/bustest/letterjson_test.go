package bustest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

func throughJSON[T any](t *testing.T, v T) (back T) {
	t.Helper()
	data, err := json.Marshal(v)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &back))
	return back
}

// rejected returns the letter of a value that a subscription named "mailer" has rejected.
func rejected(m *testBus, topic string, v any, opts ...mq.PublishOption) *mq.DeadLetter {
	m.t.Helper()
	m.subscribe("#", rejectAll, mq.WithName("mailer"))
	m.publish(topic, v, opts...)
	return m.onlyLetter()
}

func TestALettersDescriptionSurvivesJSON(t *testing.T) {
	for _, text := range []string{"plain", "<\"é\u2028\x00>", "not UTF-8: \xff"} {
		synctest.Test(t, func(t *testing.T) {
			before := rejected(newBus(t), text, userCreated{"ann"}, mq.WithKey(text), mq.WithHeader(text, text))
			after := throughJSON(t, before)
			describe := func(l *mq.DeadLetter) []any {
				return []any{l.ID(), l.Topic, l.Key, l.Type(), l.Attempt, maps.Collect(l.Headers()), l.Subscription, l.Reason, l.Err.Error(), l.At.UnixNano()}
			}
			assert.Equal(t, describe(before), describe(after))
		})
	}
}

func checkRedriveOnANewBus[T any](t *testing.T, v T) {
	for name, opts := range map[string][]mq.Option{"copy": nil, "msgpack": {mq.WithCodec(mq.Msgpack)}, "json": {mq.WithCodec(mq.JSON)}} {
		inBubble(t, fmt.Sprintf("%T %s", v, name), func(t *testing.T) {
			before := rejected(newBus(t, opts...), "a", v)
			saved := throughJSON(t, throughJSON(t, before))

			m := newBus(t, opts...)
			assert.ErrorIs(t, m.Redrive(t.Context(), saved), mq.ErrNoRoute)
			l, other := listen[mq.Message[T]](m, "a", mq.WithName("mailer")), listen[any](m, "a")
			require.NoError(t, m.Redrive(t.Context(), saved))
			assert.Equal(t, v, l.only().Value)
			assert.Equal(t, before.ID(), l.only().ID())
			assert.Empty(t, other.got())
		})
	}
}

func TestANewBusRedrivesTheExactValue(t *testing.T) {
	type extremes struct {
		Low   int64
		High  uint64
		Tenth float32
		Raw   []byte
		At    time.Time
		ByID  map[int]string
	}
	checkRedriveOnANewBus(t, extremes{math.MinInt64, math.MaxUint64, 0.1, []byte{0, 255}, time.Unix(1, 1).UTC(), map[int]string{1: "a"}})
	checkRedriveOnANewBus(t, fullBasket())
	checkRedriveOnANewBus(t, &invoiceV1{1, "ann", 2, "extra"})
	checkRedriveOnANewBus(t, []userCreated{{"ann"}})
	checkRedriveOnANewBus(t, 1<<53+1)
	checkRedriveOnANewBus(t, "not UTF-8: \xff")
	checkRedriveOnANewBus(t, "")
	checkRedriveOnANewBus(t, []byte{0xc1})
	checkRedriveOnANewBus(t, struct{}{})
}

func TestALetterThatWouldLoseDataFailsToMarshal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := json.Marshal(rejected(newBus(t), "a", struct{ secret int }{1}))
		assert.ErrorContains(t, err, "secret")
	})
}

func TestBrokenLetterJSONIsRefused(t *testing.T) {
	for _, text := range []string{`{}`, `[]`, `7`, `{"body":7}`, `{"body":"!"}`, `{"body":"","id":7}`, `{"body":"","headers":{}}`} {
		assert.Error(t, json.Unmarshal([]byte(text), new(mq.DeadLetter)), text)
	}
}

func TestAnUnreadableBodyBecomesALetterAgain(t *testing.T) {
	for _, body := range []string{`"content_type":"application/msgpack","body":"wQ=="`, `"content_type":"text/csv","body":"MQ=="`} {
		synctest.Test(t, func(t *testing.T) {
			var saved mq.DeadLetter
			require.NoError(t, json.Unmarshal([]byte(`{"subscription":"mailer",`+body+`}`), &saved))
			m := newBus(t)
			l := listen[int](m, "n", mq.WithName("mailer"))
			require.NoError(t, m.Redrive(t.Context(), &saved))
			assert.Empty(t, l.got())
			assert.Equal(t, mq.ReasonUnconvertible, m.onlyLetter().Reason)
			assert.Equal(t, saved.Value, m.onlyLetter().Value)
		})
	}
}
