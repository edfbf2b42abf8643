package bustest

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

// These use only what github.com/nqd/mq offers, the way its programs do.

func TestAProgramForNqdMQ(t *testing.T) {
	type todo struct {
		title  string
		labels []string
	}
	synctest.Test(t, func(t *testing.T) {
		m := mq.NewMQ()
		byValue, byPointer := make(chan todo), make(chan *todo)
		sub, err := m.Subscribe("todo.*", func(v todo) { byValue <- v })
		require.NoError(t, err)
		_, err = m.Subscribe("#", func(v *todo) { byPointer <- v })
		require.NoError(t, err)

		want := todo{"wash", []string{"home"}}
		for _, v := range []any{want, &want} {
			require.NoError(t, m.Publish("todo.new", v))
			assert.Equal(t, want, <-byValue)
			assert.Equal(t, &want, <-byPointer)
		}

		require.NoError(t, sub.Unsubscribe())
		require.NoError(t, m.Publish("todo.new", want))
		assert.Equal(t, &want, <-byPointer)
		require.NoError(t, m.Close(), "a call of the first handler would still be waiting")
	})
}

func TestErrorsThatCallersCompareAreBare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := mq.NewMQ()
		sub, err := m.Subscribe("a", func(string) {})
		require.NoError(t, err)
		require.NoError(t, sub.Unsubscribe())
		assert.Same(t, mq.ErrBadUnsubscription, sub.Unsubscribe())

		require.NoError(t, m.Close())
		assert.Same(t, mq.ErrMQClosed, m.Publish("a", "late"))
		assert.Same(t, mq.ErrMQClosed, errorOf(m.Subscribe("a", func(string) {})))
		assert.Same(t, mq.ErrBadUnsubscription, sub.Unsubscribe())
		assert.NoError(t, m.Close())
	})
}
