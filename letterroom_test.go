package mq_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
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
	var calls journal[int]
	sub := m.subscribe("t", func(n int) error {
		if calls.add(n); len(calls.all()) == 1 {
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
	assert.Equal(t, []int{7, 7}, calls.all())
}
