package drivertest

import (
	_ "embed" // for the recorded topics
	"encoding/json"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

var routingCases = []testCase{
	{"RecordedTopics", recordedTopics},
	{"OverlappingPatterns", overlappingPatterns},
	{"OddGroupNames", oddGroupNames},
	{"PrivateQueues", privateQueues},
	{"BacklogWithoutMembers", backlogWithoutMembers},
	{"DeletedGroup", deletedGroup},
	{"Conflicts", conflicts},
	{"Namespaces", namespaces},
}

//go:embed testdata/topic-matches.json
var topicMatches []byte

// recordedTopics compares routing with what RabbitMQ was seen to do.
func recordedTopics(w *world) {
	var recorded struct {
		Patterns []string
		Cases    []struct {
			Topic   string
			Matches []int
		}
	}
	require.NoError(w, json.Unmarshal(topicMatches, &recorded))
	m := w.bus()
	got, want := make([]recorder.List[string], len(recorded.Patterns)), make([][]string, len(recorded.Patterns))
	for i, pattern := range recorded.Patterns {
		w.subscribe(m, pattern, func(msg mq.Message[int]) { got[i].Add(msg.Topic) }, mq.WithPrivateQueue())
	}
	for _, c := range recorded.Cases {
		w.publish(m, c.Topic, 0)
		for _, i := range c.Matches {
			want[i] = append(want[i], c.Topic)
		}
	}
	require.NoError(w, m.Shutdown(w.ctx()))
	for i, pattern := range recorded.Patterns {
		assert.ElementsMatch(w, want[i], got[i].All(), "pattern %q", pattern)
	}
}

func overlappingPatterns(w *world) {
	var got recorder.List[string]
	m := w.bus()
	w.subscribe(m, "a.*", got.Add, mq.WithGroup("g"), mq.WithPatterns("a.#", "*.b", "#.c.#", "a.b"))
	for _, topic := range []string{"a.b", "x.y", "a", "a.c", "b", "x.c.c", "x.b"} {
		w.publish(m, topic, topic, mq.WithKey("k"))
	}
	assert.Equal(w, []string{"a.b", "a", "a.c", "x.c.c", "x.b"}, await(w, &got, 5), "each once, and in order across topics")
}

// oddGroupNames fails if a driver cannot spell a name, or spells two alike.
func oddGroupNames(w *world) {
	var got recorder.List[string]
	m := w.bus()
	for _, name := range oddTexts {
		w.subscribe(m, "t", func(int) error {
			got.Add(name)
			return mq.Reject(nil)
		}, mq.WithGroup(name))
	}
	w.publish(m, "t", 0)
	assert.ElementsMatch(w, oddTexts, await(w, &got, len(oddTexts)))
	w.letters(m, "", len(oddTexts))
	for _, name := range oddTexts {
		assert.Equal(w, name, w.letters(m, name, 1)[0].Subscription)
	}
}

func privateQueues(w *world) {
	var first, second recorder.List[int]
	publisher, stays := w.bus(), w.bus()
	w.publish(publisher, "t", -1)
	leaving := w.subscribe(w.bus(), "t", first.Add, mq.WithPrivateQueue())
	w.subscribe(stays, "t", second.Add, mq.WithPrivateQueue())
	w.publishRange(publisher, 0, 300)
	require.NoError(w, leaving.Unsubscribe())
	w.publishRange(publisher, 300, 600)

	w.ended(leaving)
	assert.Equal(w, upTo(300), first.All(), "all between Subscribe and Unsubscribe")
	require.NoError(w, stays.Shutdown(w.ctx()))
	assert.Equal(w, upTo(600), second.All(), "all between Subscribe and Shutdown")
}

func backlogWithoutMembers(w *world) {
	declarer := w.bus()
	require.NoError(w, declarer.DeclareGroup(w.ctx(), "g", "t"))
	for round := range 2 {
		w.publishRange(declarer, 50*round, 50*round+50)
		var got recorder.List[int]
		m := w.bus()
		member := w.subscribe(m, "t", got.Add, mq.WithGroup("g"))
		assert.Equal(w, upTo(50*round + 50)[50*round:], await(w, &got, 50))
		w.leave(m, member)
	}
}

func deletedGroup(w *world) {
	var got recorder.List[int]
	admin := w.bus()
	member := w.subscribe(w.bus(), "t", func(n int) error {
		got.Add(n)
		if n == 0 {
			return mq.Reject(nil)
		}
		return mq.Defer(patience)
	}, mq.WithGroup("g"))
	w.publishRange(admin, 0, 10)
	await(w, &got, 2)
	w.letters(admin, "g", 1)

	require.NoError(w, admin.DeleteGroup(w.ctx(), "g"))
	w.ended(member)
	assert.ErrorContains(w, member.Err(), "deleted")
	assert.ErrorIs(w, admin.DeleteGroup(w.ctx(), "g"), mq.ErrNoRoute)
	assert.ErrorIs(w, admin.Redrive(w.ctx(), w.letters(admin, "g", 1)...), mq.ErrNoRoute)
	w.letters(admin, "g", 1)

	var anew recorder.List[int]
	w.subscribe(admin, "#", anew.Add, mq.WithGroup("g"), mq.WithPartitions(2))
	w.publishRange(admin, 10, 11)
	assert.Equal(w, []int{10}, await(w, &anew, 1), "the name is free, and the backlog gone")
}

func conflicts(w *world) {
	creator := w.bus()
	require.NoError(w, creator.DeclareGroup(w.ctx(), "g", "a", mq.WithPatterns("b")))
	other := w.bus()
	refused := func(pattern string, opts ...mq.SubscribeOption) {
		w.Helper()
		_, err := other.Subscribe(pattern, func(string) {}, append(opts, mq.WithGroup("g"))...)
		assert.ErrorIs(w, err, mq.ErrBadSubscription)
	}
	refused("c")
	refused("a", mq.WithPatterns("b", "c"))
	if !w.inMemory() {
		refused("a", mq.WithPatterns("b"), mq.WithPartitions(2))
		refused("a", mq.WithPatterns("b"), mq.WithUnordered())
	}

	var got recorder.List[string]
	w.subscribe(other, "b", got.Add, mq.WithGroup("g"), mq.WithPatterns("a"))
	for _, topic := range strings.Fields("c a b") {
		w.publish(creator, topic, topic, mq.WithKey("k"))
	}
	assert.Equal(w, []string{"a", "b"}, await(w, &got, 2), "a refusal changes nothing")
}

func namespaces(w *world) {
	w.needDriver()
	neighbour := *w
	neighbour.enter(w.namespace + "x") // one name is a prefix of the other
	var ours, theirs recorder.List[int]
	here, there := w.bus(), neighbour.bus()
	w.subscribe(here, "#", ours.Add, mq.WithGroup("g"))
	w.subscribe(there, "t", func(n int) error {
		theirs.Add(n)
		return mq.Reject(nil)
	}, mq.WithGroup("g"))

	w.publishRange(there, 1, 2)
	w.letters(there, "", 1)
	w.publishRange(here, 2, 3)
	assert.Equal(w, []int{2}, await(w, &ours, 1))
	w.letters(here, "", 0)
	require.NoError(w, here.DeleteGroup(w.ctx(), "g"))
	w.publishRange(there, 3, 4)
	assert.Equal(w, []int{1, 3}, await(w, &theirs, 2))
}
