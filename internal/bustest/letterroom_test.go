package bustest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

func TestLettersOnTheirWayIntoAChannelFailNoPublish(t *testing.T) {
	m := newBus(t)
	letters := m.DeadLetters()
	m.subscribe("t", func(int) error { return mq.Reject(errBoom) }, mq.WithCapacity(1, 1<<20))
	m.count("t", 1000)
	m.settle()
	assert.Len(t, letters, 1000)
}

func TestALetterThatResumeKeyPutBackIsNotRedrivenAgain(t *testing.T) {
	m := newBus(t)
	var calls recorder.List[int]
	sub := m.subscribe("t", func(n int) error {
		calls.Add(n)
		if len(calls.All()) == 1 {
			return mq.Reject(errBoom)
		}
		return nil
	}, mq.WithFailKey())
	m.publish("t", 7, mq.WithKey("k"))
	m.settle()
	letter := m.onlyLetter()

	require.NoError(t, sub.ResumeKey(t.Context(), "k"))
	require.NoError(t, m.Redrive(t.Context(), letter))
	m.settle()
	assert.Equal(t, []int{7, 7}, calls.All())
}

func TestLettersOfEndedSubscriptionsAreBoundedAndCounted(t *testing.T) {
	m := newBus(t)
	reject := func(string) error { return mq.Reject(errBoom) }
	large := strings.Repeat("x", 60<<20) // one string, which the letters share
	for range 9 {
		sub := m.subscribe("t", reject)
		m.publish("t", large)
		require.NoError(t, sub.Unsubscribe())
		m.settle()
	}
	assert.Equal(t, 9, m.Stats().DeadLetters)
	assert.Greater(t, m.Stats().Bytes, int64(9*len(large)))

	_, err := m.Subscribe("t", reject)
	require.ErrorIs(t, err, mq.ErrFull)
	m.subscribe("t", reject, mq.WithDiscardDeadLetters())

	require.NoError(t, m.Discard(t.Context(), m.letters()...))
	assert.Zero(t, m.Stats().Bytes)
	m.subscribe("t", reject)
}
