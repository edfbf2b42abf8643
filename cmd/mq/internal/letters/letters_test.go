package letters

import (
	"context"
	"fmt"
	"log/slog"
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
		_, err := bus.Subscribe("t", func(int) error { return mq.Reject(nil) }, mq.WithName("s"))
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
		n, err := All(t.Context(), bus, "s", func(ctx context.Context, found ...*mq.DeadLetter) error {
			time.Sleep(time.Millisecond)
			defer synctest.Wait()
			return bus.Redrive(ctx, found...)
		})
		require.NoError(t, err)
		assert.Equal(t, stored, n)
		assert.EqualValues(t, 2*stored, bus.Stats().DeadLettered)
	})
}

func TestByIDLooksPastThePageAndIsAllOrNothing(t *testing.T) {
	withLetters(t, func(t *testing.T, bus *mq.MQ) {
		_, err := ByID(t.Context(), bus, "s", []string{"0", "none"}, bus.Discard)
		require.ErrorIs(t, err, ErrNotFound)

		n, err := ByID(t.Context(), bus, "s", []string{"0", fmt.Sprint(stored - 1)}, bus.Discard)
		require.NoError(t, err)
		assert.Equal(t, 2, n)
		assert.Equal(t, stored-2, bus.Stats().DeadLetters)
	})
}
