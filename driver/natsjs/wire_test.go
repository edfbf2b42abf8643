package natsjs

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
)

func TestNoFilterCoversAnother(t *testing.T) {
	assert.Equal(t, []string{">"}, topicFilters([]string{"#", "#.a", "a.*", "b"}))
	assert.Equal(t, []string{"*.b", "a", "a.>"}, topicFilters([]string{"*.b", "a.#", "a.#.#", "a.*.#", "a.b", "c.b"}))
}

func FuzzWire(f *testing.F) {
	for _, seed := range []string{"", ".", "a..b.", "%", "%41", " x ", "*.>", "Mq-Id", "nats-x", "Status", "\r\n\xff"} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		const ns namespace = "ns"
		sent := driver.Message{Topic: text, Queue: name}
		subject := ns.subjectOf(&sent)
		require.Regexp(t, `^[^\s.*>]+(\.[^\s.*>]+)*$`, subject, "a subject has no empty token, no space and no wildcard")
		topic, addressed := ns.parse(subject)
		assert.Equal(t, []any{text, name != ""}, []any{topic, addressed})

		sent = driver.Message{ID: text, Key: name, Type: text, ContentType: name, Headers: map[string]string{name: text}}
		header := headerOf(&sent)
		for name, values := range header {
			assert.Regexp(t, `^[!-9;-~]+$`, name)
			assert.Regexp(t, `^([!-~]([ -~]*[!-~])?)?$`, values[0])
		}
		assert.Equal(t, sent, messageOf(header, nil))
	})
}

func TestTokens(t *testing.T) {
	assert.Equal(t, "billing-2", tokenOf("billing-2"))
	assert.Equal(t, "a_559aead08264d5795d3909718cdd05ab", tokenOf("A"))
	assert.Len(t, tokenOf(strings.Repeat("x", 1000)), 65)
}

func TestPositions(t *testing.T) {
	for _, ack := range []string{"$JS.ACK.s.c.1.20.30.4.5", "$JS.ACK._.hash.s.c.1.20.30.4.5", "$JS.ACK.hub.hash.s.c.1.20.30.4.5.more"} {
		at, err := positionOf(ack)
		require.NoError(t, err)
		assert.Equal(t, position{20, 30}, at)
	}
	_, err := positionOf("_INBOX.x")
	assert.Error(t, err)
}

func TestRosterAges(t *testing.T) {
	now := time.Now()
	r := roster{[]membership{
		{ID: "late", Lease: time.Second, Renewed: now.Add(-2 * time.Second), Partitions: []int{0, 2}},
		{ID: "patient", Lease: time.Minute, Renewed: now.Add(-2 * time.Second), Partitions: []int{1}},
		{ID: "writer", Lease: time.Second},
	}}
	r.age(now)
	require.Equal(t, []int{-1, 0, 1}, []int{r.index("late"), r.index("patient"), r.index("writer")})
	assert.Equal(t, now, r.Members[1].Renewed)
	r.claim(1, 5)
	r.claim(0, 5)
	assert.Equal(t, [][]int{{1, 3, 4}, {0, 2}}, [][]int{r.Members[0].Partitions, r.Members[1].Partitions})
}
