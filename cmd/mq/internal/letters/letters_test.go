package letters

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

const stored = 2*page + 1

// withLetters runs a test on a bus whose subscription rejects everything, and has letters with the ids 0, 1, ….
func withLetters(t *testing.T, test func(*testing.T, *mq.MQ)) {
	synctest.Test(t, func(t *testing.T) {
		bus := mq.NewMQ(mq.WithLogger(slog.New(slog.DiscardHandler)))
		defer bus.Close()
		_, err := bus.Subscribe("t", func(int) error { return mq.Reject(nil) }, mq.WithGroup("s"))
		require.NoError(t, err)
		for i := range stored {
			require.NoError(t, bus.Publish("t", i, mq.WithID(fmt.Sprint(i))))
		}
		require.NoError(t, bus.Wait(t.Context()))
		test(t, bus)
	})
}

func TestAllEndsThoughLettersDieAgain(t *testing.T) {
	withLetters(t, func(t *testing.T, bus *mq.MQ) {
		result, err := All(t.Context(), bus, "s", func(ctx context.Context, found ...*mq.DeadLetter) error {
			time.Sleep(time.Millisecond)
			defer synctest.Wait()
			return bus.Redrive(ctx, found...)
		})
		require.NoError(t, err)
		assert.Equal(t, stored, result.Done)
		assert.EqualValues(t, 2*stored, bus.Stats().DeadLettered)
	})
}

func TestAllReachesPastPagesOfAnEndedSubscription(t *testing.T) {
	withLetters(t, func(t *testing.T, bus *mq.MQ) {
		require.NoError(t, bus.DeleteGroup(t.Context(), "s"))
		_, err := bus.Subscribe("u", func(int) error { return mq.Reject(nil) }, mq.WithName("live"))
		require.NoError(t, err)
		require.NoError(t, bus.Publish("u", 1))
		require.NoError(t, bus.Wait(t.Context()))

		result, err := All(t.Context(), bus, "", func(ctx context.Context, found ...*mq.DeadLetter) error {
			time.Sleep(time.Millisecond)
			return bus.Redrive(ctx, found...)
		})
		require.NoError(t, err)
		assert.Equal(t, Result{Done: 1, Skipped: map[string]int{"s": stored}}, result)
	})
}

func TestAllEndsThoughAnotherCallHoldsLetters(t *testing.T) {
	withLetters(t, func(t *testing.T, bus *mq.MQ) {
		held, err := bus.ListDeadLetters(t.Context(), "s", page+1)
		require.NoError(t, err)
		keys := keysOf(held)
		result, err := All(t.Context(), bus, "s", func(ctx context.Context, found ...*mq.DeadLetter) error {
			return bus.Discard(ctx, slices.DeleteFunc(slices.Clone(found), func(l *mq.DeadLetter) bool { return keys[keyOf(l)] })...)
		})
		require.NoError(t, err)
		assert.Equal(t, stored, result.Done)
		assert.Equal(t, len(held), bus.Stats().DeadLetters)
	})
}

func TestByIDLooksPastThePageAndIsAllOrNothing(t *testing.T) {
	withLetters(t, func(t *testing.T, bus *mq.MQ) {
		_, err := ByID(t.Context(), bus, "s", []string{"0", "none"}, bus.Discard)
		require.ErrorIs(t, err, ErrNotFound)

		result, err := ByID(t.Context(), bus, "s", []string{"0", fmt.Sprint(stored - 1)}, bus.Discard)
		require.NoError(t, err)
		assert.Equal(t, 2, result.Done)
		assert.Equal(t, stored-2, bus.Stats().DeadLetters)
	})
}
