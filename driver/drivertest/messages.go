package drivertest

import (
	"bytes"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

var messageCases = []testCase{
	{"Values", values},
	{"Bodies", bodies},
	{"OddKeysIDsAndHeaders", oddProperties},
	{"HeadersNamedLikeTheDriversOwn", reservedHeaders},
	{"EqualIDsAreNotDeduplicated", equalIDs},
	{"Delays", delays},
	{"Mandatory", mandatory},
	{"SizeLimit", sizeLimit},
}

// oddTexts holds what brokers, their protocols and their query languages give a meaning to.
var oddTexts = []string{
	"plain", "Plain", " padded ", "a.b", "a_b", "a b", "*", "#", ">", "a/b\\c", "a:b=c;d,e", "%41", "A", "=?x?=",
	"line\r\nbreak", "\t", "nul\x00byte", "\xff\xfe", "café 注文 🚀", `'"; --`, "$1?", "amq.x", strings.Repeat("é", 127) + "x",
}

type payload struct {
	Name  string
	Sizes []int
}

func (payload) MessageType() string { return "drivertest payload/ü" }

func values(w *world) {
	var got recorder.List[mq.Message[payload]]
	w.subscribe(w.bus(), "values.*", got.Add, mq.WithGroup("g"))
	publisher, sent := w.bus(), payload{"books", []int{1, 2}}
	w.publish(publisher, "values.eu", sent)
	w.publish(publisher, "values.us", &sent)

	msgs := await(w, &got, 2)
	assert.ElementsMatch(w, []string{"values.eu", "values.us"}, []string{msgs[0].Topic, msgs[1].Topic})
	assert.NotEqual(w, msgs[0].ID(), msgs[1].ID())
	for _, msg := range msgs {
		assert.Equal(w, sent, msg.Value)
		assert.Equal(w, sent.MessageType(), msg.Type())
		assert.Equal(w, 1, msg.Attempt)
		assert.Empty(w, msg.Key)
		assert.Empty(w, maps.Collect(msg.Headers()))
	}
}

func everyByte() []byte {
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	return all
}

func bodies(w *world) {
	var got recorder.List[[]byte]
	m := w.bus()
	w.subscribe(m, "t", got.Add, mq.WithGroup("g"))
	sent := [][]byte{{}, {0}, everyByte(), []byte("\r\n\r\n"), bytes.Repeat(everyByte(), 800), {}}
	for _, body := range sent {
		w.publish(m, "t", body, mq.WithKey("k"))
	}
	for i, body := range await(w, &got, len(sent)) {
		assert.True(w, bytes.Equal(sent[i], body), "body %d: sent %d bytes and got %d", i, len(sent[i]), len(body))
	}
}

// properties is all that describes a message, in a form that can be compared.
type properties struct {
	ID, Key string
	Headers map[string]string
}

func propertiesOf(meta mq.Meta) properties {
	return properties{meta.ID(), meta.Key, maps.Collect(meta.Headers())}
}

func (p properties) options() []mq.PublishOption {
	opts := []mq.PublishOption{mq.WithID(p.ID), mq.WithKey(p.Key)}
	for name, value := range p.Headers {
		opts = append(opts, mq.WithHeader(name, value))
	}
	return opts
}

// survive checks that properties reach a handler, a dead letter, and the handler again.
func survive(w *world, sent []properties) {
	var got recorder.List[properties]
	m := w.bus()
	w.subscribe(m, "t", func(msg mq.Message[int]) error {
		got.Add(propertiesOf(msg.Meta))
		if got.Len() <= len(sent) {
			return mq.Reject(nil)
		}
		return nil
	}, mq.WithGroup("g"))
	for i, p := range sent {
		w.publish(m, "t", i, p.options()...)
	}
	require.ElementsMatch(w, sent, await(w, &got, len(sent)), "as delivered")

	letters := w.letters(m, "g", len(sent))
	var stored []properties
	for _, l := range letters {
		stored = append(stored, propertiesOf(l.Meta))
	}
	require.ElementsMatch(w, sent, stored, "as dead letters")

	require.NoError(w, m.Redrive(w.ctx(), letters...))
	assert.ElementsMatch(w, sent, await(w, &got, 2*len(sent))[len(sent):], "as redriven")
}

func oddProperties(w *world) {
	long := strings.Repeat("long ", 200)
	sent := []properties{
		{long, long, map[string]string{long: long}},
		{"cases", "", map[string]string{"name": "lower", "Name": "title", "NAME": "upper", "empty": ""}},
	}
	for _, text := range oddTexts {
		sent = append(sent, properties{text, text, map[string]string{text: "name", "value": text}})
	}
	survive(w, sent)
}

func reservedHeaders(w *world) {
	names := strings.Fields(`id key type topic content-type Content-Type CC BCC
		x-death x-delivery-count x-delay x-match x-priority x-acquired-count
		Nats-Msg-Id Nats-Expected-Stream Nats-Expected-Last-Sequence Nats-Rollup Nats-TTL Status Description`)
	for _, own := range strings.Fields("Id Key Type Topic Shard Due Queue Ref Subscription Reason Error Attempts At Headers") {
		names = append(names, "Mq-"+own, "mq-"+strings.ToLower(own))
	}
	headers := make(map[string]string)
	for _, name := range names {
		headers[name] = "the user's"
	}
	survive(w, []properties{{"1", "k", headers}, {"2", "", headers}})
}

func equalIDs(w *world) {
	var got recorder.List[int]
	m := w.bus()
	w.subscribe(m, "t", got.Add, mq.WithGroup("g"))
	for i := range 3 {
		w.publish(m, "t", i, mq.WithID("same"), mq.WithKey("k"))
	}
	assert.Equal(w, []int{0, 1, 2}, await(w, &got, 3))
}

func delays(w *world) {
	const delay = time.Second
	var got recorder.List[string]
	var waited recorder.List[time.Duration]
	m := w.bus()
	start := time.Now()
	w.subscribe(m, "t", func(s string) {
		waited.Add(time.Since(start))
		got.Add(s)
	}, mq.WithGroup("g"))
	w.publish(m, "t", "tomorrow", mq.WithKey("k"), mq.WithDelay(24*time.Hour))
	w.publish(m, "t", "now", mq.WithKey("k"))
	earliest := time.Since(start) + delay
	w.publish(m, "t", "soon", mq.WithKey("k"), mq.WithDelay(delay))

	assert.Equal(w, []string{"now", "soon"}, await(w, &got, 2))
	assert.GreaterOrEqual(w, waited.All()[1], earliest-time.Millisecond, "a driver may round to milliseconds")
}

func mandatory(w *world) {
	var got recorder.List[int]
	m := w.bus()
	w.subscribe(m, "taken.*", got.Add, mq.WithGroup("g"))
	w.publish(m, "other", 0)
	if !w.Mandatory {
		assert.ErrorIs(w, m.Publish("taken.a", 1, mq.WithMandatory()), errors.ErrUnsupported)
		return
	}
	assert.ErrorIs(w, m.Publish("other", 1, mq.WithMandatory()), mq.ErrNoRoute)
	w.publish(m, "taken.a", 2, mq.WithMandatory())
	assert.Equal(w, []int{2}, await(w, &got, 1))
}

func sizeLimit(w *world) {
	if w.MaxBody == 0 {
		w.Skip("the driver has no limit of its own")
	}
	const blobs mq.Topic[[]byte] = "blobs"
	var got recorder.List[int]
	m := w.bus()
	w.subscribe(m, "blobs", func(b []byte) { got.Add(len(b)) }, mq.WithGroup("g"))
	tooLarge := make([]byte, w.MaxBody+1)
	assert.ErrorIs(w, m.Publish("blobs", tooLarge, mq.WithKey("k")), mq.ErrTooLarge)
	assert.ErrorIs(w, blobs.PublishBatch(w.ctx(), m, [][]byte{{1}, tooLarge}, mq.WithKey("k")), mq.ErrTooLarge)

	w.publish(m, "blobs", tooLarge[:w.MaxBody/2], mq.WithKey("k"))
	assert.Equal(w, []int{w.MaxBody / 2}, await(w, &got, 1), "no part of a refused batch is sent")
}
