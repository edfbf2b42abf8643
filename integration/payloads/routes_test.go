package payloads_test

import (
	"encoding/json"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

const topic = "payload"

func newBus(t *testing.T, opts ...mq.Option) *mq.MQ {
	m := mq.NewMQ(append(opts, mq.WithLogger(slog.New(slog.DiscardHandler)))...)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

// sendEveryWay checks that what build returns arrives equal by every route, whatever scribble does
// to the publisher's value and to other handlers' values.
func sendEveryWay[T any](t *testing.T, build func() T, scribble func(T), equal func(t *testing.T, want, got T)) {
	for name, opts := range map[string][]mq.Option{
		"copy":    nil,
		"msgpack": {mq.WithCodec(mq.Msgpack)},
		"json":    {mq.WithCodec(mq.JSON)},
	} {
		for route, send := range map[string]func(*testing.T, T, []mq.Option) []T{"direct": direct[T], "redriven": redriven[T]} {
			t.Run(name+"/"+route, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					sent := build()
					received := send(t, sent, opts)
					scribble(sent)
					for _, got := range received {
						equal(t, build(), got)
						scribble(got)
					}
				})
			})
		}
	}
}

// direct returns what two subscribers get.
func direct[T any](t *testing.T, v T, opts []mq.Option) []T {
	m, got := newBus(t, opts...), make([]T, 2)
	for i := range got {
		_, err := m.Subscribe(topic, func(v T) { got[i] = v })
		require.NoError(t, err)
	}
	require.NoError(t, m.Publish(topic, v))
	requireAcknowledged(t, m, len(got))
	return got
}

// redriven returns what a new bus delivers of a dead letter that was saved as JSON.
func redriven[T any](t *testing.T, v T, opts []mq.Option) []T {
	first := newBus(t, opts...)
	_, err := first.Subscribe(topic, func(T) error { return mq.Reject(errors.New("not yet")) }, mq.WithName("billing"))
	require.NoError(t, err)
	require.NoError(t, first.Publish(topic, v))
	saved, err := json.Marshal(<-first.DeadLetters())
	require.NoError(t, err)

	var letter mq.DeadLetter
	require.NoError(t, json.Unmarshal(saved, &letter))
	second, got := newBus(t, opts...), make([]T, 1)
	_, err = second.Subscribe(topic, func(v T) { got[0] = v }, mq.WithName("billing"))
	require.NoError(t, err)
	require.NoError(t, second.Redrive(t.Context(), &letter))
	requireAcknowledged(t, second, 1)
	return got
}

func requireAcknowledged(t *testing.T, m *mq.MQ, n int) {
	require.NoError(t, m.Wait(t.Context()))
	letters, err := m.ListDeadLetters(t.Context(), "", 0)
	require.NoError(t, err)
	for _, letter := range letters {
		require.NoError(t, letter.Err)
	}
	require.EqualValues(t, n, m.Stats().Acknowledged)
}
