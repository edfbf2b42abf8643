package bustest

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
	"github.com/mq/mq/matcher"
)

func TestTopicsRouteAsRecordedFromRabbitMQ(t *testing.T) {
	var recorded struct {
		Patterns []string
		Cases    []struct {
			Topic   string
			Matches []int
		}
	}
	data, err := os.ReadFile("../../matcher/testdata/topic-matches.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &recorded))
	require.NotEmpty(t, recorded.Cases)

	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		got := make([]recorder.List[int], len(recorded.Cases))
		for i, pattern := range recorded.Patterns {
			m.subscribe(pattern, func(c int) { got[c].Add(i) })
		}
		for c := range recorded.Cases {
			m.publish(recorded.Cases[c].Topic, c)
		}
		m.settle()
		for c, want := range recorded.Cases {
			assert.ElementsMatch(t, want.Matches, got[c].All(), "topic %q", want.Topic)
		}
	})
}

// A matcher that backtracks would not finish these.
func TestPatternsThatInviteBacktracking(t *testing.T) {
	words := func(word string, n int) string { return strings.Repeat(word+".", n-1) + word }
	for _, c := range []struct {
		pattern, topic string
		matches        bool
	}{
		{"a.#", "a.x.b", true},
		{"a.#.b", "a.x.b", true},
		{"a.#.b", "a.b.x", false},
		{words("#.*", 7), words("a", 120), true},
		{words("#.*", 7), words("a", 6), false},
		{words("#.*", 7) + ".z", words("a", 120), false},
		{words("#", 60), words("a", 120), true},
		{words("#", 60) + ".z", words("a", 120), false},
		{words("*", 64), words("*", 64), true},
		{words("*", 63), words("*", 64), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := newBus(t)
			listen[int](m, "a.#")
			l := listen[int](m, c.pattern)
			m.publish(c.topic, 1)
			assert.Equal(t, c.matches, len(l.got()) == 1, "%q on %q", c.pattern, c.topic)
		})
	}
}

func TestTopicsAndPatternsEndAt255Bytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		longest, tooLong := strings.Repeat("x", 255), strings.Repeat("é", 128)
		l := listen[int](m, longest)
		m.publish(longest, 1)
		assert.Equal(t, []int{1}, l.got())

		typed := mq.Topic[int](tooLong)
		for name, err := range map[string]error{
			"Publish":       m.Publish(tooLong, 1),
			"Topic.Publish": typed.Publish(t.Context(), m.MQ, 1),
			"PublishBatch":  typed.PublishBatch(t.Context(), m.MQ, []int{1}),
			"observed":      newBus(t, mq.WithObserver(func(mq.Event) {})).Publish(tooLong, 1),
			"Subscribe":     errorOf(m.Subscribe(tooLong, func(int) {})),
			"WithPatterns":  errorOf(m.Subscribe("a", func(int) {}, mq.WithPatterns(tooLong))),
			"Pull":          errorOf(typed.Pull(m.MQ)),
			"DeclareGroup":  m.DeclareGroup(t.Context(), "g", tooLong),
		} {
			assert.ErrorIs(t, err, mq.ErrBadTopic, name)
			assert.ErrorContains(t, err, "255", name)
		}
	})
}

func TestAnotherSyntax(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithSyntax(matcher.Syntax{Delimiter: "/", One: "+", Some: "#"}))
		plus, star := listen[string](m, "home/+/heat"), listen[string](m, "home/*/heat")
		for _, topic := range []string{"home/hall/heat", "home/a.b/heat", "home.hall.heat", "home/a/b/heat"} {
			m.publish(topic, topic)
		}
		assert.Equal(t, []string{"home/hall/heat", "home/a.b/heat"}, plus.got())
		assert.Empty(t, star.got())
	})
}

func TestRoutesFollowSubscriptionsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		resident := listen[int](m, "a.*")
		var visitors []*listener[int]
		for i := range 200 {
			m.publish("a.b", -1)
			l := listen[int](m, "*.b")
			m.publish("a.b", i)
			require.NoError(t, l.Unsubscribe())
			m.publish("a.b", -1)
			visitors = append(visitors, l)
		}
		for i, l := range visitors {
			assert.Equal(t, []int{i}, l.got())
		}
		assert.Len(t, resident.got(), 600)
	})
}

func TestMoreTopicsThanAnyCacheHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var want [3][]int
		var listeners []*listener[int]
		for rest := range want {
			listeners = append(listeners, listen[int](m, "*."+strconv.Itoa(rest)))
		}
		for i := range 12_000 {
			n := i % 4000
			m.publish(fmt.Sprint(n, ".", n%3), n)
			want[n%3] = append(want[n%3], n)
		}
		for rest, l := range listeners {
			assert.Equal(t, want[rest], l.got())
		}
	})
}

func TestSeveralPatternsGiveOneCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		topics := []string{"a.b", "a.x", "x.b", "c", "x.x"}
		l := listen[string](m, "a.*", mq.WithPatterns("*.b", "a.*", "c", "c"))
		for _, topic := range topics {
			m.publish(topic, topic)
		}
		assert.Equal(t, topics[:4], l.got())

		require.NoError(t, l.Unsubscribe())
		for _, topic := range topics {
			assert.ErrorIs(t, m.Publish(topic, topic, mq.WithMandatory()), mq.ErrNoRoute)
		}
	})
}

func TestFiltersSeeTopicKeyHeadersAndType(t *testing.T) {
	for name, wanted := range map[string]func(mq.Meta) bool{
		"topic":  func(m mq.Meta) bool { return strings.HasSuffix(m.Topic, "yes") },
		"key":    func(m mq.Meta) bool { return m.Key == "k" },
		"header": func(m mq.Meta) bool { return m.Header("region") == "eu" },
		"type":   func(m mq.Meta) bool { return m.Type() == "bustest.userCreated" },
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			picky, all := listen[any](m, "#", mq.WithFilter(wanted)), listen[any](m, "#")
			m.publish("no", userDeleted{"ann"})
			m.publish("yes", userCreated{"bob"}, mq.WithKey("k"), mq.WithHeader("region", "eu"))
			assert.Equal(t, []any{userCreated{"bob"}}, picky.got())
			assert.Len(t, all.got(), 2)
		})
	}
}

func TestAFilteredMessageTakesNoRoomAndIsUnrouted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithPublishTimeout(0))
		listen[int](m, "n", mq.WithCapacity(1, plenty), mq.WithFilter(func(m mq.Meta) bool { return m.Key != "" })).Pause()
		m.publish("n", 0, mq.WithKey("k"))
		m.count("n", 3)
		assert.EqualValues(t, 3, m.Stats().Unrouted)
		assert.ErrorIs(t, m.Publish("n", 1, mq.WithMandatory()), mq.ErrNoRoute)
	})
}
