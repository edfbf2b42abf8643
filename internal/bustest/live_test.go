package bustest

import (
	"bytes"
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/mqtest"
)

type session struct {
	mu    sync.Mutex
	Attrs map[int]int
}

type borrowedLock struct {
	mu    *sync.Mutex
	Attrs map[int]int
}

type appError struct{ Code int }

func (*appError) Error() string { return "not found" }

func TestALiveObjectArrivesAsItIs(t *testing.T) {
	for _, live := range []any{new(session), &borrowedLock{mu: new(sync.Mutex)}, new(atomic.Int64), &appError{404}} {
		inBubble(t, fmt.Sprintf("%T", live), func(t *testing.T) {
			m := newBus(t)
			l := listen[any](m, "a")
			m.subscribe("a", rejectAll)
			m.publish("a", live)
			m.publish("a", []any{live})
			got, letters := l.got(), m.letters()
			assert.Same(t, live, got[0])
			assert.Same(t, live, got[1].([]any)[0])
			assert.Same(t, live, letters[0].Value)
		})
	}
}

// Reading the map would end the process, or at least alarm the race detector.
func TestALiveObjectIsNeverRead(t *testing.T) {
	type nested struct{ Session *session }
	s := &session{Attrs: map[int]int{}}
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			s.mu.Lock()
			s.Attrs[i%100] = i
			s.mu.Unlock()
		}
	})

	m := newBus(t, mq.WithObserver(func(e mq.Event) { e.Value() }))
	own := listen[*session](m, "top")
	m.subscribe("top", func([]session) {}, mq.WithAnyType())
	_, err := mq.Topic[session]("top").Pull(m.MQ, mq.WithName("the struct itself"))
	require.NoError(t, err)
	listen[map[string]any](m, "#")
	m.subscribe("nested", func(struct{ Session *session }) {})
	for range 100 {
		m.publish("top", s)
		m.publish("nested", nested{s})
	}
	require.Len(t, m.leftovers(), 100)
	assert.Len(t, own.All(), 100)
	letters := m.letters()
	require.Len(t, letters, 400)
	for _, l := range letters {
		assert.Equal(t, mq.ReasonUnconvertible, l.Reason)
		assert.ErrorContains(t, l.Err, "live object")
	}
}

func TestAConversionReadsNoEmbeddedLiveObject(t *testing.T) {
	type Session = session
	type opened struct {
		ID int
		*Session
	}
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		listen[map[string]any](m, "a")
		listen[struct{ Attrs map[int]int }](m, "a")
		ids := listen[struct{ ID int }](m, "a")
		m.publish("a", opened{7, &session{Attrs: map[int]int{1: 1}}})
		assert.Equal(t, 7, ids.only().ID)
		require.Len(t, m.letters(), 2)
		for _, l := range m.letters() {
			assert.ErrorContains(t, l.Err, "live object")
		}
	})
}

func TestAHandlerOfALiveObjectsStructGetsADeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		l := listen[borrowedLock](m, "a")
		m.publish("a", &borrowedLock{})
		assert.ErrorContains(t, m.onlyLetter().Err, "take the *bustest.borrowedLock itself")
		assert.Empty(t, l.All())
	})
}

func TestWritesReachThePublishersObjects(t *testing.T) {
	type job struct {
		Rows *atomic.Int64
		Out  io.Writer
	}
	write := func(w io.Writer) { fmt.Fprint(w, "csv") }
	for name, deliver := range map[string]func(*mqtest.Bus, *bytes.Buffer) error{
		"in a field": func(b *mqtest.Bus, out *bytes.Buffer) error {
			j := job{new(atomic.Int64), out}
			defer func() { b.Settle(); assert.EqualValues(t, 1, j.Rows.Load()) }()
			return errors.Join(errorOf(b.Subscribe("a", func(j job) { write(j.Out); j.Rows.Add(1) })), b.Publish("a", j))
		},
		"taken as a Writer": func(b *mqtest.Bus, out *bytes.Buffer) error {
			return errors.Join(errorOf(b.Subscribe("a", write)), b.Publish("a", out))
		},
		"taken as a Writer by a late member": func(b *mqtest.Bus, out *bytes.Buffer) error {
			return errors.Join(b.DeclareGroup(t.Context(), "g", "a"), b.Publish("a", new(bytes.Buffer)),
				errorOf(b.Subscribe("a", write, mq.WithGroup("g"))), b.Publish("a", out))
		},
		"published as a Writer": func(b *mqtest.Bus, out *bytes.Buffer) error {
			return errors.Join(errorOf(b.Subscribe("a", func(w *bytes.Buffer) { write(w) })), mq.Topic[io.Writer]("a").Publish(t.Context(), b.MQ, out))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, out := mqtest.New(t), new(bytes.Buffer)
			require.NoError(t, deliver(b, out))
			b.Settle()
			assert.Equal(t, "csv", out.String())
			assert.NotEmpty(t, mqtest.Published[any](b, "a"))
		})
	}
	inBubble(t, "a buffer that nobody takes for a Writer is data", func(t *testing.T) {
		mine := bytes.NewBufferString("a")
		assert.NotSame(t, mine, relayed(t, mine))
	})
}

func TestWhatIsComparedByIdentityStillIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notFound := &appError{404}
		assert.ErrorIs(t, relayed[error](t, notFound), notFound)
		assert.ErrorIs(t, relayed(t, fmt.Errorf("wrapped: %w", notFound)), notFound)

		key, err := ecdh.P256().GenerateKey(rand.Reader)
		require.NoError(t, err)
		public := relayed(t, key.PublicKey())
		assert.True(t, key.PublicKey().Equal(public))
		assert.NoError(t, errorOf(key.ECDH(public)))
	})
}

func TestABusAndASubscriptionAreLive(t *testing.T) {
	type parts struct {
		Bus *mq.MQ
		Sub *mq.Subscription
	}
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var got parts
		sub := m.subscribe("a", func(p parts) { got = p })
		m.publish("a", parts{m.MQ, sub})
		m.settle()
		assert.Same(t, m.MQ, got.Bus)
		assert.Same(t, sub, got.Sub)
	})
}
